"""What every kind of `model/` folder shares: JSON and safetensors, with no pickle and no path."""

import os
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from tuwen.errors import UserError, require
from tuwen.files import atomically, write_json
from tuwen.pipelines.model_hub import download_model, is_repository_id
from tuwen.vision import regions
from tuwen.vision.backbone import Backbone

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
SHIPPED = {name: Path(__file__).parents[1] / "shipped" / name for name in ("en", "zh")}


def write_model(
    folder: Path, kind: str, description: dict[str, Any], weights: dict[str, Tensor]
) -> None:
    """Call it last: the description marks the folder as a model."""
    with atomically(folder / WEIGHTS) as partial:  # copied, since safetensors refuses shared memory
        copies = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
        partial.write_bytes(safetensors.torch.save(copies))
    write_json(
        folder / DESCRIPTION, {"format_version": FORMAT_VERSION, "kind": kind, **description}
    )


def find_model(path: str | os.PathLike[str]) -> Path:
    if is_repository_id(path):
        return download_model(str(path), DESCRIPTION)
    given = Path(path).expanduser()
    for folder in (given, given / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    if path in SHIPPED:  # after the user's own model of that name
        return SHIPPED[str(path)]
    fault = f"holds no {DESCRIPTION}" if given.exists() else "does not exist"
    raise UserError(
        f"{given} {fault}. Give a run's folder, or the model/ folder in it, or en or zh for a "
        "captioner that comes with tuwen."
    )


def describe_backbone(backbone: Backbone) -> dict[str, Any]:
    fingerprint = backbone.weights_fingerprint() if backbone.is_published else None
    return {"settings": backbone.description(), "weights_fingerprint": fingerprint}


def build_backbone(stored: dict[str, Any], precision: str | None) -> Backbone:
    if stored["settings"]["source"] == regions.SOURCE:
        return regions.RegionBackbone(**stored["settings"])
    backbone = Backbone(**stored["settings"] | ({"precision": precision} if precision else {}))
    require(
        not backbone.is_published
        or stored["weights_fingerprint"] == backbone.weights_fingerprint(),
        f"The published weights of {backbone.name} are no longer those that this model was "
        "trained on. Use the release of the weights, or of their library, that it had.",
    )
    return backbone
