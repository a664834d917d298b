"""What every kind of `model/` folder shares: JSON and safetensors, with no pickle and no path."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
from torch import Tensor

from tuwen.errors import UserError, require
from tuwen.storage.files import Json, atomically, json_text, read_json, write_text
from tuwen.storage.model_hub import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    DIFFUSERS_INDEX,
    TRANSFORMERS_CONFIG,
    download_model,
    is_repository_id,
)

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
SHIPPED_MODELS = {
    name: Path(__file__).parents[1] / "shipped" / name
    for name in ("en", "zh", "zh_flickr8k", "everyday", "narrator", "vist", "birds")
}
# For a model that transformers stored, which names no loader, by what it is used as.
PRETRAINED_LOADERS = {
    "captioner": "tuwen.captioning.vlm.storage.LOADER",
    "storyteller": "tuwen.storytelling.vlm.storage.LOADER",
}
DIFFUSERS_LOADER = "tuwen.painting.diffusion.storage.LOADER"


class Stored(NamedTuple):
    """A model as a folder or a checkpoint holds it. Its description names its `loader`."""

    kind: str
    description: Json
    weights: dict[str, Tensor]
    texts: dict[str, str]  # further files, by name


def write_model(
    folder: Path,
    kind: str,
    description: Json,
    weights: dict[str, Tensor],
    texts: dict[str, str] | None = None,
) -> None:
    """No file is replaced until all are written. The description, which marks a model, is last."""
    # Copied, since safetensors refuses shared memory.
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
    about = {"format_version": FORMAT_VERSION, "kind": kind, **description}
    with ExitStack() as staged:  # which renames them in reverse order
        for name, text in {DESCRIPTION: json_text(about), **(texts or {})}.items():
            write_text(staged.enter_context(atomically(folder / name)), text)
        partial = staged.enter_context(atomically(weights_file(folder, description)))
        partial.write_bytes(safetensors.torch.save(copies))


def weights_file(folder: Path, description: Json) -> Path:
    return folder / Path(description.get("weights", WEIGHTS)).name


def describe_model(path: str | os.PathLike[str], kind: str | None = None) -> tuple[Path, Json]:
    """Its folder and its model.json, or an equivalent for another library's model.

    One of transformers or peft is a captioner, unless `kind` asks for another that it can be.
    """
    folder = find_model(path)
    if (folder / DESCRIPTION).is_file():
        return folder, read_json(folder / DESCRIPTION)
    base = (
        {"name": path, "revision": folder.name} if is_repository_id(path) else {"name": str(folder)}
    )
    kind = kind if kind and kind in PRETRAINED_LOADERS else "captioner"
    own = {"format_version": FORMAT_VERSION, "kind": kind, "loader": PRETRAINED_LOADERS[kind]}
    if (folder / DIFFUSERS_INDEX).is_file():
        return folder, own | {"kind": "painter", "loader": DIFFUSERS_LOADER, "base": base}
    return folder, own | (_peft_adapter(folder) or {"base": base})


def _peft_adapter(folder: Path) -> Json | None:
    if not (folder / ADAPTER_CONFIG).is_file():
        return None
    config = read_json(folder / ADAPTER_CONFIG)
    require(
        name := config.get("base_model_name_or_path"),
        f"{folder / ADAPTER_CONFIG} names no model. Set its base_model_name_or_path.",
    )
    require(
        (folder / ADAPTER_WEIGHTS).is_file(),
        f"{folder} holds no {ADAPTER_WEIGHTS}. Save the adapter again with peft's save_pretrained.",
    )
    base = {"name": name, "revision": config.get("revision")}
    return {"base": base, "peft": config, "weights": ADAPTER_WEIGHTS}


def find_model(path: str | os.PathLike[str]) -> Path:
    if is_repository_id(path):
        return download_model(str(path), DESCRIPTION)
    given = Path(path).expanduser()
    for folder in (given, given / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    markers = TRANSFORMERS_CONFIG, ADAPTER_CONFIG, DIFFUSERS_INDEX
    if any((given / name).is_file() for name in markers):
        return given
    if path in SHIPPED_MODELS:  # after the user's own model of that name
        return SHIPPED_MODELS[str(path)]
    fault = f"holds no {DESCRIPTION}" if given.exists() else "does not exist"
    raise UserError(
        f"{given} {fault}. Give a run's folder, or the model/ folder in it, or a model that "
        "comes with tuwen: everyday, en or zh for captions, narrator for stories, birds for "
        "pictures."
        + " `tuwen evaluate --images` takes a folder of pictures."
        * any(given.glob("*.png"))
    )
