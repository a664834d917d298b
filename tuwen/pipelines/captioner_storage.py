"""A captioner's part of the `model/` folder. See docs/formats.md."""

import importlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuwen.decoding.search import Search
from tuwen.errors import UserError, first_line, require
from tuwen.files import read_json, write_json
from tuwen.networks.decoder import Decoder
from tuwen.networks.tagger import Tagger
from tuwen.own_code import search_working_folder
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.model_folder import build_backbone, describe_backbone, write_model
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone

VOCABULARY = "vocabulary.json"
BUILT_IN = "tuwen.networks."


def save_captioner(captioner: Captioner, folder: Path) -> None:
    decoder, tagger = captioner.decoder, captioner.tagger
    description = {
        "decoder": {
            "class": f"{type(decoder).__module__}.{type(decoder).__qualname__}",
            "settings": decoder.settings,
        },
        "backbone": describe_backbone(captioner.backbone),
        "tagger": tagger and _describe_tagger(tagger, captioner.backbone),
        "tokenizer": captioner.tokenizer.name,
        "search": asdict(captioner.search),
    }
    write_json(folder / VOCABULARY, captioner.vocabulary.words)
    write_model(folder, "captioner", description, _stored_parts(captioner).state_dict())


def build_captioner(
    description: dict[str, Any],
    weights: dict[str, Tensor],
    folder: Path,
    allow_custom_code: bool,
    precision: str | None,
) -> Captioner:
    decoder_class = _decoder_class(description["decoder"]["class"], allow_custom_code)
    vocabulary = Vocabulary(read_json(folder / VOCABULARY))
    backbone = build_backbone(description["backbone"], precision)
    decoder = decoder_class(len(vocabulary), backbone.shape, **description["decoder"]["settings"])
    tagger = None
    if stored := description["tagger"]:
        own = stored["backbone"] and build_backbone(stored["backbone"], precision)
        tagger = Tagger(own or backbone, **stored["settings"]).eval()
    tokenizer, search = Tokenizer(description["tokenizer"]), Search(**description["search"])
    captioner = Captioner(backbone, decoder.eval(), vocabulary, tokenizer, search, tagger)
    _stored_parts(captioner).load_state_dict(weights)
    return captioner


def _stored_parts(captioner: Captioner) -> nn.ModuleDict:
    parts = nn.ModuleDict({"decoder": captioner.decoder})
    if not captioner.backbone.is_published:
        parts["backbone"] = captioner.backbone
    if tagger := captioner.tagger:
        parts["tagger"] = nn.ModuleDict({"hidden": tagger.hidden, "output": tagger.output})
        if tagger.backbone is not captioner.backbone and not tagger.backbone.is_published:
            parts["tagger_backbone"] = tagger.backbone
    return parts


def _describe_tagger(tagger: Tagger, shared: Backbone) -> dict[str, Any]:
    names = ("labels", "hidden_size", "dropout", "threshold")
    return {
        "backbone": None if tagger.backbone is shared else describe_backbone(tagger.backbone),
        "settings": {name: getattr(tagger, name) for name in names},
    }


def _decoder_class(path: str, allow_custom_code: bool) -> type[Decoder]:
    require(
        allow_custom_code or path.startswith(BUILT_IN),
        f"This model's decoder, {path}, is not part of tuwen, and importing it runs its code. "
        "If you trust it, use it with `tuwen caption`, `evaluate` or `ensemble` and "
        "--allow-custom-code (allow_custom_code=True in Python).",
    )
    if not path.startswith(BUILT_IN):
        search_working_folder()
    module, _, name = path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the decoder {path}: {first_line(error)}\n"
            "Run this in the folder that has its code, or add that folder to PYTHONPATH."
        ) from None
    require(isinstance(found, type) and issubclass(found, Decoder), f"{path} is not a decoder.")
    return found
