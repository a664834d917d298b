"""Opening a `model/` folder of any kind."""

import os
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from tuwen.decoding.search import Search
from tuwen.errors import UserError, first_line, require
from tuwen.files import read_json
from tuwen.hardware import pick_device
from tuwen.pipelines.captioner_storage import build_captioner
from tuwen.pipelines.ensemble import MEMBERS, Ensemble
from tuwen.pipelines.model_folder import DESCRIPTION, FORMAT_VERSION, WEIGHTS, find_model
from tuwen.pipelines.painter_storage import build_painter
from tuwen.pipelines.story_storage import build_storyteller

COMMANDS = {"captioner": "tuwen caption", "storyteller": "tuwen story", "painter": "tuwen draw"}
_DAMAGE = (KeyError, TypeError, AttributeError, RuntimeError, OSError, SafetensorError)


def load_model(
    path: str | os.PathLike[str],
    device: str | torch.device = "auto",
    allow_custom_code: bool = False,
    precision: str | None = None,
    kind: str | None = None,
) -> Any:
    """A `Captioner`, `Storyteller` or `Painter`; with `kind`, the others are refused."""
    folder, chosen = find_model(path), pick_device(device)
    description = read_json(folder / DESCRIPTION)
    model: Any
    try:
        require(
            description["format_version"] <= FORMAT_VERSION,
            f"{folder} has format version {description['format_version']}, and this tuwen reads "
            f"up to {FORMAT_VERSION}. Upgrade tuwen.",
        )
        is_ensemble = description["kind"] == "ensemble"
        found = "captioner" if is_ensemble else description["kind"]
        require(found in COMMANDS, f"{folder} holds a {found}, which needs a later tuwen.")
        require(
            kind in (None, found), f"{folder} is a {found}, not a {kind}: see `{COMMANDS[found]}`."
        )
        if is_ensemble:
            places = (folder / MEMBERS / str(n) for n in range(description[MEMBERS]))
            members = [load_model(p, chosen, allow_custom_code, precision, found) for p in places]
            return Ensemble(members, Search(**description["search"]))
        weights = safetensors.torch.load_file(folder / WEIGHTS)
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random state alone
            if found == "captioner":
                model = build_captioner(description, weights, folder, allow_custom_code, precision)
            elif found == "painter":
                model = build_painter(description, weights, folder)
            else:
                model = build_storyteller(description, weights, folder, precision)
    except _DAMAGE as error:
        raise UserError(
            f"The model in {folder} is damaged or incomplete ({type(error).__name__}: "
            f"{first_line(error)}). Copy the whole folder again."
            + " A decoder of your own needs the code that it was trained with."
            * allow_custom_code
        ) from None
    return model.to(chosen)
