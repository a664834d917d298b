"""A captioned photo, and how photos are divided into splits."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tuwen.errors import UserError, require
from tuwen.vision.photos import Box, Crop

SPLITS = ("train", "val", "test")
MAX_CAPTION_CHARACTERS = 20_000
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "restval", "训练", "训练集"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "验证", "验证集"], "val"),
    **dict.fromkeys(["test", "testing", "测试", "测试集"], "test"),
}

PhotoColumns = Mapping[str, Sequence[str]]  # a photo's values in each other column of its table


class Row(NamedTuple):
    """One caption as a file gives it."""

    image: str
    caption: str
    place: str  # for error messages
    split: str | None = None
    id: str | None = None  # COCO's number for the photo
    story: str | None = None
    order: str | None = None  # the photo's place in that story
    album: str | None = None
    stored: str | None = None  # the photo's file in the cache, if the captions' file holds it


@dataclass(frozen=True)
class Record:
    name: str
    path: Path
    captions: tuple[str, ...]
    split: str | None = None
    fingerprint: str = ""  # of the file's bytes, once it has been checked
    label: str | None = None  # its class, where a dataset has classes
    box: Box | None = None  # the crop that a GAN trains on; None is the whole photo
    columns: PhotoColumns = field(default_factory=dict, compare=False, repr=False)
    perceptual_hash: str = field(default="", repr=False)  # once it has been checked
    is_split_by_name: bool = field(default=False, compare=False)  # so its split may change

    @property
    def picture(self) -> Path | Crop:
        return Crop(self.path, self.box) if self.box else self.path

    @property
    def key(self) -> str:
        """The cache key of `picture`."""
        return self.fingerprint + "".join(f":{edge:.4f}" for edge in self.box or ())


def require_short(caption: str, place: str) -> str:
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(
            f"{place}: a caption may have {MAX_CAPTION_CHARACTERS:,} characters at most."
        )
    return caption


def split_named(row: Row) -> str | None:
    split = SPLIT_NAMES.get((row.split or "").strip().lower())
    require(
        split or not row.split, f"{row.place}: the split {row.split!r} is not train, val or test."
    )
    return split


def group_by_photo(rows: Iterable[Row], folder: Path) -> list[Record]:
    captions: dict[str, list[str]] = {}
    splits: dict[str, str] = {}
    files: dict[str, str] = {}
    for row in rows:
        caption = " ".join(require_short(row.caption, row.place).split())
        require(caption, f"{row.place}: {row.image} has an empty caption. Fill or remove it.")
        captions.setdefault(row.image, []).append(caption)
        files[row.image] = row.stored or row.image
        if split := split_named(row):
            require(
                splits.setdefault(row.image, split) == split,
                f"{row.place}: {row.image} is in both {splits[row.image]} and {split}. "
                "Give all the captions of a photo one split.",
            )
    return [
        Record(name, folder / files[name], tuple(texts), splits.get(name))
        for name, texts in captions.items()
    ]


def split_by_name(records: Sequence[Record], val_share: float, test_share: float) -> list[Record]:
    """Split by a hash of the file name: order, seed, new photos and moving change nothing.

    If a split would be empty, it takes one photo from the largest.
    """
    require(
        len(records) >= len(SPLITS),
        f"{len(records)} photos or albums are too few: train, val and test each need one.",
    )
    paths = {record.name: PurePosixPath(record.name) for record in records}
    uses = Counter(path.name for path in paths.values())  # a name that many share needs its folder
    keys = {n: p.name if uses[p.name] == 1 else "/".join(p.parts[-2:]) for n, p in paths.items()}
    fractions = {name: _hash_fraction(key) for name, key in keys.items()}
    members: dict[str, list[str]] = {split: [] for split in SPLITS}
    for name, fraction in sorted(fractions.items(), key=lambda item: item[1]):
        held_out = "test" if fraction < test_share else "val"
        members[held_out if fraction < test_share + val_share else "train"].append(name)
    for names in members.values():
        if not names:
            names.append(max(members.values(), key=len).pop(0))
    splits = {name: split for split, names in members.items() for name in names}
    return [replace(r, split=splits[r.name], is_split_by_name=True) for r in records]


def _hash_fraction(name: str) -> float:
    return int(hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest(), 16) / 2**256
