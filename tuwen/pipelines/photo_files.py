"""The photos that files and folders on a command line stand for."""

import re
from collections.abc import Sequence
from pathlib import Path

from tuwen.data.stories import require_story_length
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


def story_photos(paths: Sequence[Path]) -> list[Path]:
    """A folder gives its photos in the order of their names, with 2.jpg before 10.jpg."""

    def natural(path: Path) -> list[str]:
        return [
            part.rjust(20, "0") if part.isdigit() else part
            for part in re.split(r"(\d+)", str(path))
        ]

    photos = [
        p
        for path in paths
        for p in (sorted(find_photos(path), key=natural) if path.is_dir() else [path])
    ]
    require_story_length(len(photos))
    return photos
