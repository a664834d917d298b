"""Finding the user's own classes, in the folder where the command runs."""

import os
import sys
from pathlib import Path

INSTALLED_IN = str(Path(__file__).parents[1])
OUR_PACKAGES = ("tuwen", "lightning_modules", "datamodules", "callbacks")


def is_installed(file: str | Path) -> bool:
    return bool({"site-packages", "dist-packages"} & {*Path(file).parts})


def search_working_folder() -> None:
    """Appends it to sys.path, after tuwen's folder, which an editable install leaves out."""
    for folder in (INSTALLED_IN, os.getcwd()):
        if folder not in map(os.path.abspath, sys.path):
            sys.path.append(folder)


def put_working_folder_last() -> None:
    """`python -m` puts it first, where the user's callbacks.py would hide ours."""
    others = [entry for entry in sys.path if os.path.abspath(entry) != os.getcwd()]
    if others != sys.path and not os.path.samefile(INSTALLED_IN, "."):
        sys.path[:] = others
        search_working_folder()
