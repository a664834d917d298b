"""tuwen (图文): pictures and text."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, overload

from tuwen.errors import UserError

if TYPE_CHECKING:  # not at run time, so that `tuwen --help` needs no torch
    from tuwen.captioning.pipeline import Captioner
    from tuwen.painting.pipeline import Painter
    from tuwen.storytelling.pipeline import Storyteller

__all__ = ["UserError", "load"]
__version__ = "0.2.0"

_Model = str | os.PathLike[str]
_DeviceMap = str | Mapping[str, str | int] | None


@overload
def load(
    model: _Model, device: str = ..., allow_custom_code: bool = ..., precision: str | None = ...,
    device_map: _DeviceMap = ..., *, kind: Literal["captioner"],
) -> Captioner: ...  # fmt: skip
@overload
def load(
    model: _Model, device: str = ..., allow_custom_code: bool = ..., precision: str | None = ...,
    device_map: _DeviceMap = ..., *, kind: Literal["storyteller"],
) -> Storyteller: ...  # fmt: skip
@overload
def load(
    model: _Model, device: str = ..., allow_custom_code: bool = ..., precision: str | None = ...,
    device_map: _DeviceMap = ..., *, kind: Literal["painter"],
) -> Painter: ...  # fmt: skip
@overload
def load(
    model: _Model, device: str = ..., allow_custom_code: bool = ..., precision: str | None = ...,
    device_map: _DeviceMap = ..., *, kind: None = ...,
) -> Captioner | Storyteller | Painter: ...  # fmt: skip
def load(
    model: _Model,
    device: str = "auto",
    allow_custom_code: bool = False,
    precision: str | None = None,
    device_map: _DeviceMap = None,
    *,
    kind: str | None = None,
) -> Captioner | Storyteller | Painter:
    """The `Captioner`, `Storyteller` or `Painter` in a `model/` folder, or in its run's folder.

    The captioners "everyday", "en" and "zh", the storyteller "vist" and the painter "birds" come
    with tuwen, and "owner/name" is a repository on the Hugging Face hub. Any image-to-text model
    of transformers is a captioner, and so is a peft adapter on one; `device_map` spreads it over
    several GPUs, as in transformers. Any text-to-image pipeline of diffusers is a painter.
    `precision` replaces that of the frozen network. `kind`, such as "captioner", refuses any other
    model, and tells a type checker what it gets.
    """
    from tuwen.storage.loading import load_model

    return load_model(model, device, allow_custom_code, precision, kind, device_map)
