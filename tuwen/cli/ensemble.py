"""`tuwen ensemble`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.cli.options import AllowCustomCode


def ensemble(
    models: Annotated[list[str], Argument(help="Captioners with one vocabulary.", path_type=str)],
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder, then a MODEL like any.")],
    allow_custom_code: AllowCustomCode = False,
) -> None:
    """Join captioners into one model."""
    from tuwen.captioning.ensemble import Ensemble
    from tuwen.storage.loading import load_model

    members = [load_model(model, "cpu", allow_custom_code, kind="captioner") for model in models]
    Ensemble(members).save(out)
    print(out)
