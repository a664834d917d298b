"""The photos that files and folders on a command line stand for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from tuwen.data.stories import require_story_length
from tuwen.errors import UserError
from tuwen.vision.photos import BadPhotoError, find_photos, load_photo


def list_photos(paths: Sequence[Path]) -> tuple[list[Path], list[BadPhotoError]]:
    """The photos, each once, and an error for each empty folder. No photo is opened."""
    found = [find_photos(path) if path.is_dir() else [path] for path in paths]
    empty = [path for path, photos in zip(paths, found, strict=True) if not photos]
    photos: dict[str, Path] = {}
    for photo in chain(*found):
        photos.setdefault(location(photo), photo)
    return [*photos.values()], [BadPhotoError(path, "the folder holds no photos") for path in empty]


def location(photo: Path) -> str:
    """A canonical path. A symbolic link to a photo counts as a separate photo."""
    return os.path.join(os.path.realpath(photo.parent), photo.name)


def readable(
    photos: Iterable[Path], bad: list[BadPhotoError], check: Callable[[Path], None]
) -> Iterator[Path]:
    """Lazily yield the readable photos, and append an error to `bad` for each other one.

    `check` raises for a photo that lacks something else, such as its row of features.
    """
    for photo in photos:
        try:
            load_photo(photo, at_least=8)
            check(photo)
        except UserError as error:
            bad.append(BadPhotoError(photo, getattr(error, "reason", str(error))))
        else:
            yield photo


def story_photos(paths: Sequence[Path]) -> list[Path]:
    """A folder gives its photos in the order of their names, with 2.jpg before 10.jpg."""

    def natural_order(path: Path) -> list[str]:
        return [
            part.rjust(20, "0") if part.isdigit() else part
            for part in re.split(r"(\d+)", str(path))
        ]

    photos = [
        p
        for path in paths
        for p in (sorted(find_photos(path), key=natural_order) if path.is_dir() else [path])
    ]
    require_story_length(len(photos))
    return photos
