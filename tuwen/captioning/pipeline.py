"""Photo in, caption out: what any captioner offers, whatever its network and its tokens."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, overload

from torch import Tensor

from tuwen.data.records import Record
from tuwen.decoding.search import Search
from tuwen.decoding.seeding import EVALUATION_SEED
from tuwen.errors import UserError, require
from tuwen.storage.loading import Pipeline
from tuwen.vision.photos import ONE_PHOTO, Photo


class Caption(NamedTuple):
    text: str
    words: list[str]
    score: float
    is_cut: bool = False  # it reached the length limit before the model ended it


@dataclass(frozen=True)
class Explanation:
    caption: Caption
    attention: Tensor | None  # [words, regions]; None if the model has no attention over the photo
    sentinel: list[float] | None  # for each word, the weight on memory rather than a region
    labels: list[str] | None  # what the tagger predicted

    @property
    def has_weights(self) -> bool:
        return self.attention is not None or self.sentinel is not None


class Captioner(Pipeline, Protocol):
    """A subclass needs only `search`, `to` and `candidates`."""

    search: Search

    def candidates(
        self,
        photos: Photo | Iterable[Photo],
        batch_size: int = 16,
        seed: int | None = None,
        **search: object,
    ) -> Iterator[list[Caption]]:
        """Each photo's `n_best` captions. `search` changes any of the model's `Search` settings.

        With a `seed`, a photo's samples do not depend on the photos that come with it.
        """

    @overload
    def caption(self, photos: Photo, **settings: Any) -> str: ...
    @overload
    def caption(self, photos: Iterable[Photo], **settings: Any) -> list[str]: ...
    def caption(self, photos: Photo | Iterable[Photo], **settings: Any) -> str | list[str]:
        """A caption for each path or Pillow image. The settings are those of `candidates`."""
        captions = [found[0].text for found in self.candidates(photos, **settings)]
        return captions[0] if isinstance(photos, ONE_PHOTO) else captions

    def prompted(self, prompt: str | None = None, tiling: bool | None = None) -> Self:
        """The same model, asked in another way. None keeps a setting."""
        require(prompt is None, "--prompt is for a vision-language model. Try --begin-with.")
        require(not tiling, "--tiling is for a vision-language model.")
        return self

    def read_regions(self, path: str | os.PathLike[str]) -> Self:
        """For a model trained with `backbone=regions`: where its photos' features are."""
        raise UserError("This model reads pixels, not ready-made regions.")

    def require_inputs(self, photo: Path) -> None:
        """Refuses a photo that lacks something besides its pixels, such as its regions."""
        return None

    def language(self) -> str | None:
        """That of its captions, "en" or "zh", if it is known beforehand."""
        return None

    def explain(self, photo: Photo, caption: Caption | None = None) -> Explanation:
        return Explanation(caption or next(self.candidates(photo))[0], None, None, None)

    def for_records(self, records: Sequence[Record]) -> Callable[[Sequence[int]], list[Caption]]:
        """Captions a dataset's photos by their rows."""
        return lambda rows: [
            best
            for best, *_ in self.candidates([records[n].path for n in rows], seed=EVALUATION_SEED)
        ]

    def require_language(self, language: str, dataset: str) -> None:
        """Refuses captions that it could not match."""
        return None  # a model of subwords can spell any language

    def summary(self) -> dict[str, str]:
        """Its parts, for a model card."""
        return {}
