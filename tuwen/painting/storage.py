"""A painter's part of the `model/` folder. See docs/formats.md."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuwen.errors import require
from tuwen.painting.code_bank import CodeBank
from tuwen.painting.gan_painter import GanPainter
from tuwen.painting.networks.generator import Generator
from tuwen.painting.networks.text_encoders import (
    LSTMTextEncoder,
    PretrainedTextEncoder,
    TextEncoder,
)
from tuwen.painting.prompt_map import PromptMap
from tuwen.storage.files import json_text, read_json
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import Stored
from tuwen.storage.stages import weights_fingerprint

VOCABULARY = "vocabulary.json"
_MAP_PARTS = ("weight", "topics", "least_cosine")
_BANK_PARTS = ("code_bank.codes", "code_bank.sentences")


def store_painter(painter: GanPainter) -> Stored:
    encoder, texts = painter.text_encoder, {}
    stored: dict[str, Any] = {"source": "lstm", "settings": encoder.settings}
    if isinstance(encoder, LSTMTextEncoder):
        texts[VOCABULARY] = json_text(encoder.vocabulary.words)
    else:
        stored |= {"source": "transformers", "weights_fingerprint": _fingerprint(encoder)}
    description = {"generator": painter.settings, "text_encoder": stored, "spread": painter.spread}
    description |= {"trained_with": painter.trained_with, "loader": f"{__name__}.LOADER"}
    description["projected_through"] = painter.projected_through
    weights = _trained_parts(encoder, painter.generator).state_dict() | {"centre": painter.centre}
    if mapped := painter.prompt_map:
        description["prompt_map"] = mapped.name
        weights |= {f"prompt_map.{part}": getattr(mapped, part) for part in _MAP_PARTS}
    if bank := painter.code_bank:
        weights |= dict(zip(_BANK_PARTS, (bank.codes, bank.sentences), strict=True))
    return Stored("painter", description, weights, texts)


def build_painter(
    description: dict[str, Any], weights: dict[str, Tensor], folder: Path, *_: object
) -> GanPainter:
    stored = description["text_encoder"]
    encoder: TextEncoder
    if stored["source"] == "lstm":
        encoder = LSTMTextEncoder(read_json(folder / VOCABULARY), **stored["settings"])
    else:
        encoder = PretrainedTextEncoder(**stored["settings"])
        require(
            _fingerprint(encoder) == stored["weights_fingerprint"],
            f"The published weights of {stored['settings']['name']} are no longer those that this "
            "model was trained on.",
        )
    settings, centre = description["generator"], weights.pop("centre")
    generator, prompt_map = Generator(**settings), None
    if name := description.get("prompt_map"):
        parts = (weights.pop(f"prompt_map.{part}").float() for part in _MAP_PARTS)
        prompt_map = PromptMap(name, *parts)
    bank = [weights.pop(name).float() for name in _BANK_PARTS if name in weights]
    _trained_parts(encoder, generator).load_state_dict(weights)
    return GanPainter(
        encoder.eval(),
        generator.eval(),
        settings,
        centre,
        description["spread"],
        description["trained_with"],
        description.get("projected_through"),
        prompt_map,
        CodeBank(*bank) if bank else None,
    )


def _trained_parts(encoder: TextEncoder, generator: Generator) -> nn.ModuleDict:
    own = {"text_encoder": encoder} if isinstance(encoder, LSTMTextEncoder) else {}
    return nn.ModuleDict({"generator": generator, **own})


def _fingerprint(encoder: TextEncoder) -> str:
    return weights_fingerprint(encoder.state_dict().values())


LOADER = Loader("painter", "tuwen draw", "tuwen.painting.task.PictureTask", build_painter)
