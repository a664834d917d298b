"""A captioned photo, and how photos are divided into splits."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tuwen.errors import require

SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Row(NamedTuple):
    """One caption as a file gives it."""

    image: str
    caption: str
    place: str  # for error messages
    split: str | None = None
    id: str | None = None  # COCO's number for the photo


@dataclass(frozen=True)
class Record:
    name: str
    path: Path
    captions: tuple[str, ...]
    split: str | None = None
    fingerprint: str = ""  # of the file's bytes, once it has been checked


def group_by_photo(rows: Iterable[Row], folder: Path) -> list[Record]:
    captions: dict[str, list[str]] = {}
    splits: dict[str, str] = {}
    for row in rows:
        caption = " ".join(row.caption.split())
        require(caption, f"{row.place}: {row.image} has an empty caption. Fill or remove it.")
        captions.setdefault(row.image, []).append(caption)
        if row.split:
            split = _SPLIT_NAMES.get(row.split.strip().lower(), "")
            require(split, f"{row.place}: the split {row.split!r} is not train, val or test.")
            require(
                splits.setdefault(row.image, split) == split,
                f"{row.place}: {row.image} is in both {splits[row.image]} and {split}. "
                "Give all the captions of a photo one split.",
            )
    return [
        Record(name, folder / name, tuple(texts), splits.get(name))
        for name, texts in captions.items()
    ]


def split_by_name(records: Sequence[Record], val_share: float, test_share: float) -> list[Record]:
    """A photo's name alone decides its split, so neither order, seed nor new photos move it.

    A set so small that chance leaves a split empty has one photo moved there.
    """
    require(
        len(records) >= len(SPLITS),
        f"{len(records)} captioned photos are too few: train, val and test each need one.",
    )
    draws = {record.name: _draw(record.name) for record in records}
    members: dict[str, list[str]] = {split: [] for split in SPLITS}
    for name, draw in sorted(draws.items(), key=lambda item: item[1]):
        held_out = "test" if draw < test_share else "val"
        members[held_out if draw < test_share + val_share else "train"].append(name)
    for names in members.values():
        if not names:
            names.append(max(members.values(), key=len).pop(0))
    splits = {name: split for split, names in members.items() for name in names}
    return [replace(record, split=splits[record.name]) for record in records]


def _draw(name: str) -> float:
    return int(hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest(), 16) / 2**256
