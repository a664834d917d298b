"""The ways in which two files may name one photo."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from tuwen.vision.photos import PHOTO_SUFFIXES


def name_forms(name: str) -> Iterator[str]:
    """The ends of a path, longest first, with and without the file's suffix."""
    path = PurePosixPath(name.replace("\\", "/"))
    for start in range(max(1, len(path.parts))):
        ending = str(PurePosixPath(*path.parts[start:]))
        yield from (ending, ending.removesuffix(path.suffix))


def photo_id(name: str) -> str:
    """COCO_val2014_000000000042.jpg, 000000000042.jpg and 42 are one photo."""
    path = PurePosixPath(name.strip().lower().replace("\\", "/"))
    stem = path.stem if path.suffix in PHOTO_SUFFIXES else path.name
    number = re.fullmatch(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)", stem)
    return number[1] if number else stem


def coco_number(name: str) -> int | None:
    """Only of a file that is named as COCO's are."""
    match = re.search(r"(?:^|[/\\])(?:COCO_[a-z]+\d{4}_)?(\d{12})\.\w+$", name, re.IGNORECASE)
    return int(match[1]) if match else None
