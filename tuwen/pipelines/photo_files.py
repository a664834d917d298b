"""Captioning files and folders, where one bad photo costs no other its caption."""

from collections.abc import Sequence
from pathlib import Path

from tuwen.vision.photos import BadPhotoError, find_photos, load_photo


def gather_photos(paths: Sequence[Path]) -> tuple[list[Path], list[BadPhotoError]]:
    """The readable photos among these files and folders, and what is wrong with the others."""
    good, bad = [], []
    for path in paths:
        found = find_photos(path) if path.is_dir() else [path]
        if not found:
            bad.append(BadPhotoError(path, "the folder holds no photos"))
        for photo in found:
            try:
                load_photo(photo, at_least=8)
                good.append(photo)
            except BadPhotoError as error:
                bad.append(error)
    return good, bad
