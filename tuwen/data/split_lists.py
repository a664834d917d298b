"""Splits that a dataset gives as lists of photo names, one to a line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tuwen.data.records import Record
from tuwen.errors import listing, require
from tuwen.storage.files import read_lines


def split_by_lists(
    records: Mapping[str, Sequence[Record]], lists: Mapping[str, Path]
) -> list[Record]:
    """The records that each split's list names, in its order. A list may omit `.jpg`."""
    chosen: dict[str, Record] = {}
    for split, path in lists.items():
        by_name = {record.name.removesuffix(".jpg"): record for record in records[split]}
        names = [name.removesuffix(".jpg") for _, name in read_lines(path)]
        unknown = [name for name in names if name not in by_name]
        require(
            not unknown,
            f"{len(unknown):,} photos in {path} have no caption:\n{listing(unknown, 5)}\n"
            "Is the captions file whole, and from the same dataset?",
        )
        for name in names:
            record = chosen.setdefault(name, replace(by_name[name], split=split))
            require(record.split == split, f"{path} lists {name}, which is in {record.split} too.")
    return list(chosen.values())
