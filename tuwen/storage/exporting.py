"""Writing a stored model in a form that runs without tuwen. See docs/export.md."""

import os
import shutil
from pathlib import Path
from typing import Protocol, runtime_checkable

from tuwen.errors import require
from tuwen.storage.files import atomically, require_folder
from tuwen.storage.fingerprints import TRAINING_PHOTOS
from tuwen.storage.loading import load_model, loader_of
from tuwen.storage.model_folder import DESCRIPTION, describe_model

CARD, SOURCE_CARD = "README.md", "MODEL_CARD.md"


@runtime_checkable
class Exportable(Protocol):
    def write_export(self, folder: Path) -> None:
        """Fills an empty folder, and checks that it gives this model's outputs.

        The model is on the CPU in float32, and is not used again, so this may change it.
        """


def export_model(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    allow_custom_code: bool = False,
    prompt: str | None = None,
    tiling: bool | None = None,
) -> Path:
    """`out` is a new or empty folder. It is filled at once, or not at all."""
    out = Path(out).expanduser()
    _require_unused(out)
    source, description = describe_model(model)
    loader = loader_of(description, allow_custom_code)
    require(not loader.why_no_export, f"{model} cannot be exported: {loader.why_no_export}")
    is_prompted = prompt is not None or tiling is not None
    pipeline = load_model(model, "cpu", allow_custom_code, "float32")
    require(
        not is_prompted or hasattr(pipeline, "prompted"),
        f"--prompt and --tiling are for a vision-language model, and {model} is a {loader.kind}.",
    )
    pipeline = pipeline.prompted(prompt, tiling) if is_prompted else pipeline
    require(
        isinstance(pipeline, Exportable),
        f"{model} cannot be exported: its {type(pipeline).__name__} has no write_export method.",
    )
    with atomically(out.resolve()) as partial:  # a folder replaces only an empty one
        partial.mkdir()
        if (source / DESCRIPTION).is_file():  # its scores, terms and training photos go with it
            for name, copy in {CARD: SOURCE_CARD, TRAINING_PHOTOS: TRAINING_PHOTOS}.items():
                if (source / name).is_file():
                    shutil.copyfile(source / name, partial / copy)
        pipeline.write_export(partial)
        _require_unused(out)
    return out


def require_agreement(what: str, difference: float, tolerance: float) -> None:
    require(
        difference <= tolerance,  # which NaN is not
        f"The export's {what} differ from the model's by {difference:.3g}, and up to {tolerance} "
        "is allowed. Nothing was written.",
    )


def _require_unused(folder: Path) -> None:
    require_folder(folder, "--out", "the exported model and its other files")
    require(
        not any(folder.glob("*")),
        f"{folder} is in use, and nothing is written over. Choose a new folder.",
    )
    require(  # since another folder takes its place
        folder.resolve() != Path.cwd() and not os.path.ismount(folder),
        f"--out cannot be the working folder or a mount point. Name one inside it, such as "
        f"{folder / 'exported'}.",
    )
