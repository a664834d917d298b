"""Concepts and scene graphs that another tool made, as JSON that maps each photo to its own."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar, cast

from tuwen.errors import UserError, listing, require
from tuwen.storage.files import Json, read_json
from tuwen.storytelling.scene import Region, Relation, plain_name
from tuwen.vision.photo_names import name_forms

T = TypeVar("T")
Graph = tuple[list[Region], list[Relation]]


class ByPhoto(Generic[T]):
    """A photo is found by its name, with or without its folders and suffix."""

    def __init__(
        self, path: Path, parse: Callable[[Json, str], T], encoding: str = "utf-8"
    ) -> None:
        self.path, document = path, read_json(path, encoding)
        require(isinstance(document, dict), f"{path} must map each photo's name to its entry.")
        self.entries = {
            name.strip().replace("\\", "/"): parse(entry, f"{path}, at {name!r}")
            for name, entry in document.items()
        }

    def of(self, names: Sequence[str]) -> list[T]:
        keys = [next((f for f in name_forms(name) if f in self.entries), None) for name in names]
        missing = [name for name, key in zip(names, keys, strict=True) if key is None]
        require(
            not missing,
            f"{self.path} lacks {len(missing):,} photos:\n{listing(missing, 5)}\n"
            "Give each an entry, even an empty one.",
        )
        return [self.entries[key] for key in keys if key is not None]


def parse_concepts(entry: object, place: str) -> list[str]:
    require(
        isinstance(entry, list) and all(isinstance(concept, str) for concept in entry),
        f'{place}: concepts are a list of words, such as ["dog", "beach"].',
    )
    return list(dict.fromkeys(filter(None, map(plain_name, cast(list[str], entry)))))


def parse_graph(entry: Json, place: str) -> Graph:
    try:
        regions = [_region(thing["label"], *thing["box"]) for thing in entry["objects"]]
        relations = [Relation(s, plain_name(p), o) for s, p, o in entry.get("relations", [])]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UserError(
            f'{place} is not of the form {{"objects": [{{"label": "dog", "box": [left, top, right, '
            'bottom]}, ...], "relations": [[0, "chases", 1], ...]}.'
        ) from None
    for label, (left, top, right, bottom) in regions:
        require(
            0 <= left < right <= 1 and 0 <= top < bottom <= 1,
            f"{place}: the box of {label} must be left, top, right and bottom, from 0 to 1. "
            "Divide pixels by the photo's width and height.",
        )
    for relation in relations:
        require(
            all(type(n) is int and 0 <= n < len(regions) for n in relation[::2]),
            f"{place}: {list(relation)} must number its {len(regions)} objects from 0.",
        )
    return regions, relations


def _region(label: str, left: float, top: float, right: float, bottom: float) -> Region:
    return Region(plain_name(label), (float(left), float(top), float(right), float(bottom)))
