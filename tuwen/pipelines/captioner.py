"""Photo in, caption out."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import torch
from torch import Tensor

from tuwen.decoding.attention import replay
from tuwen.decoding.search import Search
from tuwen.errors import require, require_counts
from tuwen.networks.decoder import Decoder
from tuwen.networks.tagger import Tagger
from tuwen.text.chinese import has_han
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features
from tuwen.vision.photos import ONE_PHOTO, Photo, each_photo
from tuwen.vision.region_files import RegionFiles
from tuwen.vision.regions import RegionBackbone

Encoder = Callable[[Backbone], Features]


class Caption(NamedTuple):
    text: str
    words: list[str]
    score: float


@dataclass(frozen=True)
class Explanation:
    caption: Caption
    attention: Tensor | None  # [words, regions]; None if the model has no attention over the photo
    sentinel: list[float] | None  # for each word, the weight on memory rather than a region
    labels: list[str] | None  # what the tagger predicted

    @property
    def has_weights(self) -> bool:
        return self.attention is not None or self.sentinel is not None


@dataclass
class Captioner:
    backbone: Backbone
    decoder: Decoder
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    search: Search
    tagger: Tagger | None = None

    def to(self, device: torch.device) -> Self:
        for network in filter(None, [self.backbone, self.decoder, self.tagger]):
            network.to(device)
        return self

    def region_backbones(self) -> list[RegionBackbone]:
        own = [self.backbone, self.tagger and self.tagger.backbone]
        return [backbone for backbone in own if isinstance(backbone, RegionBackbone)]

    def read_regions(self, path: str | os.PathLike[str]) -> Self:
        """For a model trained with `backbone=regions`: where its photos' features are."""
        require(self.region_backbones(), "This model reads pixels, not ready-made regions.")
        files = RegionFiles(Path(path).expanduser())
        for backbone in self.region_backbones():
            backbone.preprocessing.files = files
        return self

    @overload
    def caption(self, photos: Photo, **settings: Any) -> str: ...
    @overload
    def caption(self, photos: Iterable[Photo], **settings: Any) -> list[str]: ...
    def caption(self, photos: Photo | Iterable[Photo], **settings: Any) -> str | list[str]:
        """A caption for each path or Pillow image. The settings are those of `candidates`."""
        captions = [found[0].text for found in self.candidates(photos, **settings)]
        return captions[0] if isinstance(photos, ONE_PHOTO) else captions

    def candidates(
        self,
        photos: Photo | Iterable[Photo],
        batch_size: int = 16,
        seed: int | None = None,
        **search: Any,
    ) -> Iterator[list[Caption]]:
        """Each photo's `n_best` captions. `search` changes any of the model's `Search` settings."""
        require_counts(batch_size=batch_size)
        settings = self.search.changed(**search)
        generator = (
            None if seed is None else torch.Generator(self.backbone.device).manual_seed(seed)
        )
        remaining = iter(each_photo(photos))
        while batch := list(islice(remaining, batch_size)):
            yield from self.describe(self.see(_encoder(batch))[0], settings, generator)

    def explain(self, photo: Photo, caption: Caption | None = None) -> Explanation:
        features, labels = self.see(_encoder([photo]))
        caption = caption or self.describe(features)[0][0]
        steps = replay(self.decoder, features, self.vocabulary.encode(caption.words))
        attention = [step.attention.cpu() for step in steps if step.attention is not None]
        sentinel = [step.sentinel.item() for step in steps if step.sentinel is not None]
        return Explanation(
            caption,
            self.backbone.attention_on(photo, torch.cat(attention)) if attention else None,
            sentinel or None,
            labels[0] if labels else None,
        )

    def describe(
        self,
        features: Features,
        search: Search | None = None,
        generator: torch.Generator | None = None,
    ) -> list[list[Caption]]:
        def spell(numbers: list[int], score: float) -> Caption:
            words = self.vocabulary.decode(numbers)
            return Caption(self.tokenizer.join(words), words, score)

        search = search or self.search
        steering = search.steering(self.vocabulary, self.tokenizer)
        found = search(self.decoder, features, generator, steering)
        return [[spell(*hypothesis) for hypothesis in hypotheses] for hypotheses in found]

    def with_labels(self, features: Features, labels: Sequence[Sequence[str]] | None) -> Features:
        """A Chinese label that is not in the vocabulary stands for its characters that are."""
        if labels is None:
            return features
        known = self.vocabulary.numbers
        marks = torch.zeros(len(labels), len(self.vocabulary))
        for row, words in zip(marks, labels, strict=True):
            pieces = [p for w in words for p in (w if w not in known and has_han(w) else [w])]
            row[[known[piece] for piece in pieces if piece in known]] = 1
        return features._replace(labels=marks.to(features.vector.device))

    def see(self, encode: Encoder) -> tuple[Features, list[list[str]] | None]:
        """What the decoder reads of some photos, and the tagger's words for each."""
        tagger = self.tagger
        labels = tagger.words(tagger.probabilities(encode(tagger.backbone))) if tagger else None
        return self.with_labels(encode(self.backbone), labels), labels


def _encoder(photos: Sequence[Photo]) -> Encoder:
    @cache  # a backbone may serve several parts
    def encode(backbone: Backbone) -> Features:
        return backbone.encode(torch.stack([backbone.preprocessing(photo) for photo in photos]))

    return encode
