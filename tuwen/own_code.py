"""Finding the user's own classes, in the folder where the command runs."""

import os
import sys
from pathlib import Path

INSTALLED_IN = Path(__file__).parents[1]


def search_working_folder() -> None:
    if os.getcwd() not in map(os.path.abspath, sys.path):
        sys.path.append(os.getcwd())
    put_working_folder_last()


def put_working_folder_last() -> None:
    """`python -m` puts it first, where the user's callbacks.py would hide ours."""
    if not INSTALLED_IN.samefile("."):
        sys.path.sort(key=lambda entry: os.path.abspath(entry) == os.getcwd())
