"""What is known of a photo before a story is told: its scene graph and its concepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

from tuwen.vision.photos import Box

WHOLE_PHOTO: Box = (0.0, 0.0, 1.0, 1.0)
NO_PHOTO = ""  # the key of a scene that is known from text alone


class Region(NamedTuple):
    label: str
    box: Box


class Relation(NamedTuple):
    subject: int  # a region's place in its scene
    predicate: str
    object: int


@dataclass(frozen=True)
class Scene:
    key: str  # under which the whole photo's vector is kept
    regions: Sequence[Region] = ()
    relations: Sequence[Relation] = ()
    concepts: Sequence[str] = ()
    expansions: Sequence[str] = ()  # from the knowledge graph; they depend on the neighbours

    @property
    def region_keys(self) -> list[str]:
        return [f"{self.key}:{','.join(f'{x:.4f}' for x in box)}" for _, box in self.regions]


def plain_name(name: str) -> str:
    return " ".join(normalize("NFKC", name).lower().split())
