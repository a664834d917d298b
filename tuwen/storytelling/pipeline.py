"""Photos in, story out: what any storyteller offers, whatever its network and its tokens."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from tuwen.data.stories import PhotoSequence, join_sentences
from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.storage.loading import Pipeline
from tuwen.storytelling.sampling import Sentence
from tuwen.storytelling.scene import Scene
from tuwen.vision.photos import Photo


@dataclass(frozen=True)
class Story:
    sentences: list[str]  # one for each photo
    scenes: Sequence[Scene]
    cut: Sequence[int] = ()  # the sentences that max_length ended, counted from 0
    descriptions: Sequence[str] = ()  # of the photos, if the model read any
    ranking_model: str | None = None  # the image-text model that chose among sampled sentences
    occasion: str | None = None  # such as "at a wedding", if the prompt asked and one was found

    @classmethod
    def of(
        cls, sentences: Sequence[Sentence], scenes: Sequence[Scene], ranking_model: str | None
    ) -> Self:
        cut = tuple(number for number, sentence in enumerate(sentences) if sentence.is_cut)
        return cls([each.text for each in sentences], scenes, cut, ranking_model=ranking_model)

    @property
    def text(self) -> str:
        return join_sentences(self.sentences)

    def to_json(self, id: str, images: Iterable[object]) -> dict[str, object]:
        return {
            "id": id,
            "images": [str(image) for image in images],
            "story": self.text,
            "concepts": [[*scene.concepts, *scene.expansions] for scene in self.scenes],
            "sentences": self.sentences,
            **({"descriptions": [*self.descriptions]} if self.descriptions else {}),
            **({"occasion": self.occasion} if self.occasion else {}),
            **({"cut": [*self.cut]} if self.cut else {}),
        }


class Storyteller(Pipeline, Protocol):
    """A subclass needs only `search`, `to` and `story`."""

    search: Search

    def story(self, photos: Photo | Iterable[Photo], seed: int = 0, **search: object) -> Story:
        """With its sentences and scenes. `search` changes any of the model's `Search` settings."""

    def tell(self, photos: Photo | Iterable[Photo], seed: int = 0, **search: object) -> str:
        """The story of one to ten paths or Pillow images. The settings are those of `story`."""
        return self.story(photos, seed, **search).text

    def prompted(self, prompt: str | None = None, tiling: bool | None = None) -> Self:
        """The same model, asked in another way. None keeps a setting."""
        require(prompt is None, "--prompt is for a vision-language model.")
        require(not tiling, "--tiling is for a vision-language model.")
        return self

    def with_files(
        self,
        concepts: str | os.PathLike[str] | None = None,
        graphs: str | os.PathLike[str] | None = None,
    ) -> Self:
        """This model, reading its photos' concepts or scene graphs from files."""
        require(not (concepts or graphs), "This storyteller reads no concepts and no scene graphs.")
        return self

    def without_prose(self) -> Self:
        """This model, keeping the tokens of its training text where it would tidy them."""
        return self

    def for_sequences(
        self, sequences: Sequence[PhotoSequence]
    ) -> Callable[[Sequence[int]], list[Story]]:
        """Tells a dataset's stories by their rows."""
        return lambda rows: [self.story([p.path for p in sequences[n].photos]) for n in rows]

    def concept_model(self) -> str | None:
        """The image-text model that chooses its concepts, which must not judge its grounding."""
        return None

    def summary(self) -> dict[str, str]:
        """What it reads, for a score's protocol."""
        return {}

    def parts(self) -> dict[str, str]:
        """For a model card."""
        return self.summary()
