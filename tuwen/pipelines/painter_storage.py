"""A painter's part of the `model/` folder. See docs/formats.md."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuwen.errors import require
from tuwen.files import read_json, write_json
from tuwen.networks.generator import Generator
from tuwen.networks.text_encoders import LSTMTextEncoder, PretrainedTextEncoder, TextEncoder
from tuwen.pipelines.model_folder import write_model
from tuwen.pipelines.painter import Painter
from tuwen.stages import weights_fingerprint

VOCABULARY = "vocabulary.json"


def save_painter(painter: Painter, folder: Path) -> None:
    encoder = painter.text_encoder
    stored: dict[str, Any] = {"source": "lstm", "settings": encoder.settings}
    if isinstance(encoder, LSTMTextEncoder):
        write_json(folder / VOCABULARY, encoder.vocabulary.words)
    else:
        stored |= {"source": "transformers", "weights_fingerprint": _fingerprint(encoder)}
    description = {"generator": painter.settings, "text_encoder": stored, "spread": painter.spread}
    description["trained_with"] = painter.trained_with
    weights = _trained_parts(encoder, painter.generator).state_dict() | {"centre": painter.centre}
    write_model(folder, "painter", description, weights)


def build_painter(description: dict[str, Any], weights: dict[str, Tensor], folder: Path) -> Painter:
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
    generator = Generator(**settings)
    _trained_parts(encoder, generator).load_state_dict(weights)
    return Painter(
        encoder.eval(),
        generator.eval(),
        settings,
        centre,
        description["spread"],
        description["trained_with"],
    )


def _trained_parts(encoder: TextEncoder, generator: Generator) -> nn.ModuleDict:
    own = {"text_encoder": encoder} if isinstance(encoder, LSTMTextEncoder) else {}
    return nn.ModuleDict({"generator": generator, **own})


def _fingerprint(encoder: TextEncoder) -> str:
    return weights_fingerprint(encoder.state_dict().values())
