"""What a score is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

from PIL import Image

from tuwen.data.records import PhotoColumns
from tuwen.errors import require
from tuwen.vision.photos import Crop, load_photo


class StoryDetails(NamedTuple):
    """A story, with a sentence for each photo."""

    album: str
    sentences: Sequence[str]
    references: Sequence[Sequence[str]]
    concept_model: str | None = None  # the image-text model that chose its concepts
    ranking_model: str | None = None  # and the one that chose its sentences


class Sample(NamedTuple):
    name: str
    output: str | Image.Image  # a caption, a story or a picture
    references: Sequence[str]  # for a picture, its prompt
    sources: Sequence[Path | Crop]
    columns: PhotoColumns = MappingProxyType({})
    story: StoryDetails | None = None
    teachers: Sequence[str] = ()  # the pretrained networks that a painter learned from

    def photos(self) -> list[Image.Image]:
        """Load the photos. Nothing is read until a score calls this."""
        return [load_photo(source) for source in self.sources]


class Figures(NamedTuple):
    values: Mapping[str, float]
    per_photo: Mapping[str, Mapping[str, object]] = {}  # by the samples' names
    protocol: Mapping[str, object] = {}  # what must be the same for two figures to compare


class Score(Protocol):
    def __call__(self, samples: Iterable[Sample]) -> Mapping[str, float] | Figures:
        """Figures by name. A `UserError` leaves them absent, with its message as the reason."""


def captions_only(samples: Iterable[Sample]) -> list[Sample]:
    kept = []
    for sample in samples:
        is_caption = isinstance(sample.output, str) and len(sample.sources) <= 1
        require(is_caption, "it is a score of captions")
        kept.append(sample)
    require(kept, "it is a score of captions")
    return kept
