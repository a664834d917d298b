"""Keeping a photo and its copies in one split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

from tuwen.console import note
from tuwen.data.records import Record
from tuwen.data.stories import PhotoSequence
from tuwen.errors import require
from tuwen.vision.perceptual_hash import find_copies
from tuwen.vision.photos import Inspection, inspections

Item = TypeVar("Item", Record, PhotoSequence)


def photos_in(item: Record | PhotoSequence) -> tuple[Record, ...]:
    return item.photos if isinstance(item, PhotoSequence) else (item,)


def hashes_of(photos: Sequence[Record]) -> list[str]:
    """Each photo's perceptual hash, or an empty string if it cannot be read."""
    unchecked = [photo.path for photo in photos if not photo.perceptual_hash]
    found = (f.perceptual_hash if isinstance(f, Inspection) else "" for f in inspections(unchecked))
    return [photo.perceptual_hash or next(found) for photo in photos]


def group_copies(photos: Sequence[Record]) -> list[list[int]]:
    """Indices into `photos`, grouped so that each group is one photo and its copies."""
    rows = defaultdict[str, list[int]](list)
    for row, found in enumerate(hashes_of(photos)):
        rows[found].append(row)
    unreadable, hashes = rows.pop("", []), list(rows)
    alike = DisjointSet(hashes)
    for own, copies in zip(hashes, find_copies(hashes, hashes), strict=True):
        for other in copies:
            alike.merge(own, hashes[other])
    groups = [sorted(row for each in group for row in rows[each]) for group in alike.subsets()]
    return sorted(groups + [[row] for row in unreadable])


def with_copies_together(items: Sequence[Item]) -> list[Item]:
    """Among items split by name, move all copies to the split of the one with the shortest name.

    Albums that share a photo count as copies of each other.
    """
    names = {
        row: item.album if isinstance(item, PhotoSequence) else item.name
        for row, item in enumerate(items)
        if photos_in(item)[0].is_split_by_name
    }
    if not names:
        return list(items)
    named_photos = [(name, photo) for row, name in names.items() for photo in photos_in(items[row])]
    connected = DisjointSet(names.values())
    for first, *others in group_copies([photo for _, photo in named_photos]):
        for other in others:
            connected.merge(named_photos[first][0], named_photos[other][0])

    original = {name: items[row].split for row, name in names.items()}
    groups = sorted(sorted(group, key=lambda n: (len(n), n)) for group in connected.subsets())
    members = {split: [g for g in groups if original[g[0]] == split] for split in original.values()}
    require(
        len(groups) >= len(members),
        f"Without copies, the data has {len(groups)} different photos or albums, and each split "
        "needs one. Add more. If they only look alike, as screenshots may, add "
        "data.group_copies=false data.seen_photos=score.",
    )
    for split in sorted(members, key=str):
        if not members[split]:
            members[split].append(max(members.values(), key=len).pop(0))
    splits = {name: split for split, own in members.items() for group in own for name in group}
    if moved := sum(splits[name] != split for name, split in original.items()):
        note(f"To keep each photo with its copies, {moved:,} of them move to another split.")
    return [
        replace(item, split=splits[names[row]]) if row in names else item
        for row, item in enumerate(items)
    ]
