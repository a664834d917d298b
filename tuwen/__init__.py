"""tuwen (图文): pictures and text."""

import os
import sys
from typing import Any

from tuwen.errors import UserError
from tuwen.released import OldPaths

__all__ = ["UserError", "load"]
__version__ = "0.1.0"
sys.meta_path.append(OldPaths())


def load(
    model: str | os.PathLike[str],
    device: str = "auto",
    allow_custom_code: bool = False,
    precision: str | None = None,
    device_map: str | dict[str, Any] | None = None,
) -> Any:
    """The `Captioner`, `Storyteller` or `Painter` in a `model/` folder, or in its run's folder.

    The captioners "everyday", "en" and "zh", the storyteller "vist" and the painter "birds" come
    with tuwen, and "owner/name" is a repository on the Hugging Face hub. Any image-to-text model
    of transformers is a captioner, and so is a peft adapter on one; `device_map` spreads it over
    several GPUs, as in transformers. `precision` replaces that of the frozen network.
    """
    from tuwen.storage.loading import load_model  # here, so that `tuwen --help` needs no torch

    return load_model(model, device, allow_custom_code, precision, device_map=device_map)
