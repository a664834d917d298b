"""Opening a stored model of any kind, by the loader that it names."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tuwen.errors import UserError, first_line, require
from tuwen.hardware import pick_device
from tuwen.own_code import search_working_folder
from tuwen.storage.files import Json, write_text
from tuwen.storage.migrations import LOADERS, current_path
from tuwen.storage.model_folder import (
    DIFFUSERS_LOADER,
    FORMAT_VERSION,
    PRETRAINED_LOADERS,
    Stored,
    describe_model,
    weights_file,
)

_TRUSTED = ("tuwen.", "lightning_modules.", "datamodules.", "torch.optim.", "pytorch_optimizer.")
_DAMAGE_ERRORS = (KeyError, TypeError, AttributeError, RuntimeError, OSError, SafetensorError)


class Pipeline(Protocol):
    def to(self, device: torch.device) -> Self: ...


class Loader(NamedTuple):
    kind: str
    command: str  # that uses such a model
    task: str  # the path of the class that evaluates it
    # From its description, weights and folder, allow_custom_code, and the backbone's precision.
    build: Callable[[Json, dict[str, Tensor], Path, bool, str | None], Pipeline]
    why_no_export: str | None = None  # known here, so that it is said before any download


def load_model(
    path: str | os.PathLike[str],
    device: str | torch.device = "auto",
    allow_custom_code: bool = False,
    precision: str | None = None,
    kind: str | None = None,
    device_map: str | Mapping[str, str | int] | None = None,
    trainable: bool = False,
) -> Any:
    """With `kind`, a model of any other is refused.

    Unless it is `trainable`, a pretrained model may be merged and packed for inference.
    """
    (folder, description), chosen = describe_model(path, kind), pick_device(device)
    is_pretrained = description.get("loader") in PRETRAINED_LOADERS.values()
    require(is_pretrained or not device_map, "--device-map is for a vision-language model.")
    require(device == "auto" or not device_map, "Give --device or --device-map, not both.")
    placement = {"device": chosen, "device_map": device_map, "for_inference": not trainable}
    is_placed = is_pretrained or description.get("loader") == DIFFUSERS_LOADER
    try:
        require(
            description["format_version"] <= FORMAT_VERSION,
            f"{folder} has format version {description['format_version']}, and this tuwen reads "
            f"up to {FORMAT_VERSION}. Upgrade tuwen.",
        )
        loader = loader_of(description, allow_custom_code)
        require(
            kind in (None, loader.kind),
            f"{folder} is a {loader.kind}, not a {kind}: see `{loader.command}`.",
        )
        file = weights_file(folder, description)
        weights = safetensors.torch.load_file(file) if file.exists() else {}
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random state alone
            placed = description | placement if is_placed else description
            model = loader.build(placed, weights, folder, allow_custom_code, precision)
            return model.to(chosen)
    except torch.OutOfMemoryError:
        smaller = "--precision float16, --precision 4bit, --device-map auto, " * is_pretrained
        raise UserError(
            f"{path} does not fit on {chosen}. Try {smaller}--device cpu, or a smaller one."
        ) from None
    except _DAMAGE_ERRORS as error:
        raise UserError(
            f"The model in {folder} is damaged or incomplete ({type(error).__name__}: "
            f"{first_line(error)}). Copy the whole folder again."
            + " A decoder of your own needs the code that it was trained with."
            * allow_custom_code
        ) from None


def rebuild(stored: Stored, allow_custom_code: bool) -> Any:
    with TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        for name, text in stored.texts.items():
            write_text(Path(folder, Path(name).name), text)
        build = loader_of(stored.description, allow_custom_code).build
        return build(stored.description, {**stored.weights}, Path(folder), allow_custom_code, None)


def loader_of(description: Json, allow_custom_code: bool = False) -> Loader:
    path = description.get("loader") or LOADERS.get(description["kind"])
    require(path, f"This model is a {description.get('kind')}, which needs a later tuwen.")
    loader = import_stored("loader", str(path), allow_custom_code)
    if not isinstance(loader, Loader):
        raise UserError(f"{path} is not a loader.")
    return loader


def import_stored(role: str, path: str, allow_custom_code: bool) -> object:
    """Imports a name from a stored file. One from outside tuwen needs `allow_custom_code`."""
    if not re.fullmatch(r"tuwen(\.[A-Za-z]\w*)+", path):
        require(
            allow_custom_code,
            f"This model's {role}, {path}, is not part of tuwen, and importing it runs its code. "
            "If you trust it, use it on the command line with --allow-custom-code "
            "(allow_custom_code=True in Python).",
        )
        search_working_folder()
    return _import(role, path)


def _import(role: str, path: str) -> object:
    try:
        return resolve_name(":".join(current_path(path).rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the {role} {path}: {first_line(error)}\n"
            "Run this in the folder that has its code, or add that folder to PYTHONPATH."
        ) from None


def require_trusted(settings: object, allow_custom_code: bool) -> None:
    """Each `_target_` in stored settings, at any depth, must be a class of ours or an optimiser."""
    if isinstance(settings, list):
        settings = dict(enumerate(settings))
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if not str(key).endswith("_target_"):
            require_trusted(value, allow_custom_code)
            continue
        is_trusted = str(value).startswith(_TRUSTED) and "__" not in value
        found = (
            _import("class", value)
            if is_trusted and not allow_custom_code
            else import_stored("class", value, allow_custom_code)
        )
        require(
            allow_custom_code
            or (isinstance(found, type) and found.__module__.startswith(_TRUSTED)),
            f"{value} is not one of tuwen's classes. If you trust it, pass --allow-custom-code.",
        )
