"""The `model/` folder: JSON and safetensors, with no pickle and no path. See docs/formats.md."""

import importlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tuwen.decoding.search import Search
from tuwen.errors import UserError, first_line, require
from tuwen.files import atomically, read_json, write_json
from tuwen.hardware import pick_device
from tuwen.networks.decoder import Decoder
from tuwen.networks.tagger import Tagger
from tuwen.pipelines.captioner import Captioner
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone

FORMAT_VERSION = 1
DESCRIPTION, VOCABULARY, WEIGHTS = "model.json", "vocabulary.json", "weights.safetensors"


def save_model(captioner: Captioner, folder: Path) -> None:
    decoder, tagger = captioner.decoder, captioner.tagger
    description = {
        "format_version": FORMAT_VERSION,
        "kind": "captioner",
        "decoder": {
            "class": f"{type(decoder).__module__}.{type(decoder).__qualname__}",
            "settings": decoder.settings,
        },
        "backbone": _describe_backbone(captioner.backbone),
        "tagger": tagger and _describe_tagger(tagger, captioner.backbone),
        "tokenizer": captioner.tokenizer.name,
        "search": asdict(captioner.search),
    }
    weights = _stored_parts(captioner).state_dict()
    with atomically(folder / WEIGHTS) as partial:  # copied, since safetensors refuses shared memory
        copies = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
        partial.write_bytes(safetensors.torch.save(copies))
    write_json(folder / VOCABULARY, captioner.vocabulary.words)
    write_json(folder / DESCRIPTION, description)  # last: it marks the folder as a model


def find_model(path: str | os.PathLike[str]) -> Path:
    given = Path(path).expanduser()
    for folder in (given, given / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    fault = f"holds no {DESCRIPTION}" if given.exists() else "does not exist"
    raise UserError(f"{given} {fault}. Give a run's folder, or the model/ folder in it.")


def load_model(
    path: str | os.PathLike[str],
    device: str | torch.device = "auto",
    allow_custom_code: bool = False,
    precision: str | None = None,
) -> Captioner:
    folder = find_model(path)
    description = read_json(folder / DESCRIPTION)
    try:
        require(
            description["format_version"] <= FORMAT_VERSION,
            f"{folder} has format version {description['format_version']}, and this tuwen reads "
            f"up to {FORMAT_VERSION}. Upgrade tuwen.",
        )
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random state alone
            captioner = _build(description, folder, allow_custom_code, precision)
        weights: dict[str, Tensor] = safetensors.torch.load_file(folder / WEIGHTS)
        _stored_parts(captioner).load_state_dict(weights)
    except (KeyError, TypeError, AttributeError, RuntimeError, OSError, SafetensorError) as error:
        raise UserError(
            f"The model in {folder} is damaged or incomplete ({type(error).__name__}: "
            f"{first_line(error)}). Copy the whole folder again."
        ) from None
    return captioner.to(pick_device(device))


def _stored_parts(captioner: Captioner) -> nn.ModuleDict:
    parts = nn.ModuleDict({"decoder": captioner.decoder})
    if not captioner.backbone.is_published:
        parts["backbone"] = captioner.backbone
    if tagger := captioner.tagger:
        parts["tagger"] = nn.ModuleDict({"hidden": tagger.hidden, "output": tagger.output})
        if tagger.backbone is not captioner.backbone and not tagger.backbone.is_published:
            parts["tagger_backbone"] = tagger.backbone
    return parts


def _describe_backbone(backbone: Backbone) -> dict[str, Any]:
    fingerprint = backbone.weights_fingerprint() if backbone.is_published else None
    return {"settings": backbone.description(), "weights_fingerprint": fingerprint}


def _describe_tagger(tagger: Tagger, shared: Backbone) -> dict[str, Any]:
    names = ("labels", "hidden_size", "dropout", "threshold")
    return {
        "backbone": None if tagger.backbone is shared else _describe_backbone(tagger.backbone),
        "settings": {name: getattr(tagger, name) for name in names},
    }


def _build(
    description: dict[str, Any], folder: Path, allow_custom_code: bool, precision: str | None
) -> Captioner:
    decoder_class = _decoder_class(description["decoder"]["class"], allow_custom_code)
    vocabulary = Vocabulary(read_json(folder / VOCABULARY))
    backbone = _build_backbone(description["backbone"], precision)
    decoder = decoder_class(len(vocabulary), backbone.shape, **description["decoder"]["settings"])
    tagger = None
    if stored := description["tagger"]:
        own = stored["backbone"] and _build_backbone(stored["backbone"], precision)
        tagger = Tagger(own or backbone, **stored["settings"]).eval()
    tokenizer, search = Tokenizer(description["tokenizer"]), Search(**description["search"])
    return Captioner(backbone, decoder.eval(), vocabulary, tokenizer, search, tagger)


def _build_backbone(stored: dict[str, Any], precision: str | None) -> Backbone:
    backbone = Backbone(**stored["settings"] | ({"precision": precision} if precision else {}))
    require(
        not backbone.is_published
        or stored["weights_fingerprint"] == backbone.weights_fingerprint(),
        f"The published weights of {backbone.name} are no longer those that this model was "
        "trained on. Use the release of the weights, or of their library, that it had.",
    )
    return backbone


def _decoder_class(path: str, allow_custom_code: bool) -> type[Decoder]:
    require(
        allow_custom_code or path.startswith("tuwen.networks."),
        f"This model's decoder, {path}, is not part of tuwen, and importing it runs its code. "
        "If you trust it, pass --allow-custom-code (allow_custom_code=True in Python).",
    )
    module, _, name = path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the decoder {path}: {first_line(error)}") from None
    require(isinstance(found, type) and issubclass(found, Decoder), f"{path} is not a decoder.")
    return found
