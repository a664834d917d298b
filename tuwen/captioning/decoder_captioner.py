"""A captioner of a backbone, a decoder and a vocabulary of words: the kind that tuwen trains."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

import torch

from tuwen.captioning.batches import Encoder, record_encoders
from tuwen.captioning.networks.sentence_memory import SentenceMemory
from tuwen.captioning.networks.tagger import Tagger
from tuwen.captioning.pipeline import Caption, Captioner, Explanation
from tuwen.data.records import Record
from tuwen.data.training_photos import UNKNOWN, TrainingPhotos
from tuwen.decoding.attention import replay
from tuwen.decoding.decoder import Decoder
from tuwen.decoding.search import Search
from tuwen.decoding.seeding import EVALUATION_SEED, photo_seeds
from tuwen.errors import require_counts, require_extra
from tuwen.text.chinese import has_han, language_of, require_language
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features
from tuwen.vision.photos import Photo, each_photo
from tuwen.vision.region_files import RegionFiles
from tuwen.vision.regions import RegionBackbone


@dataclass
class DecoderCaptioner(Captioner):
    backbone: Backbone
    decoder: Decoder
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    search: Search
    tagger: Tagger | None = None
    memory: SentenceMemory | None = None  # through which it reads photos, if it learned from text
    training_photos: TrainingPhotos = field(default=UNKNOWN, repr=False)  # as its folder lists them

    def to(self, device: torch.device) -> Self:
        for network in filter(None, [self.backbone, self.decoder, self.tagger, self.memory]):
            network.to(device)
        return self

    def region_backbones(self) -> list[RegionBackbone]:
        own = [self.backbone, self.tagger and self.tagger.backbone]
        return [backbone for backbone in own if isinstance(backbone, RegionBackbone)]

    def read_regions(self, path: str | os.PathLike[str]) -> Self:
        if not self.region_backbones():
            return super().read_regions(path)
        files = RegionFiles(Path(path).expanduser())
        for backbone in self.region_backbones():
            backbone.preprocessing.files = files
        return self

    def require_inputs(self, photo: Path) -> None:
        for backbone in self.region_backbones():
            if backbone.preprocessing.files:
                backbone.preprocessing(photo)

    def language(self) -> str:
        return language_of(self.vocabulary.words)

    def candidates(
        self,
        photos: Photo | Iterable[Photo],
        batch_size: int = 16,
        seed: int | None = None,
        **search: Any,
    ) -> Iterator[list[Caption]]:
        require_counts(batch_size=batch_size)
        settings = self.search.changed(**search)
        batch_size = 1 if seed is not None and self._samples_apart(settings) else batch_size
        remaining = iter(each_photo(photos))
        while batch := list(islice(remaining, batch_size)):
            generators = self._generators(batch, settings, seed)
            yield from self.describe(self.encode(_encoder(batch))[0], settings, generators)

    def explain(self, photo: Photo, caption: Caption | None = None) -> Explanation:
        if self.memory:  # its decoder attends to sentences, and not to parts of the photo
            return super().explain(photo, caption)
        features, labels = self.encode(_encoder([photo]))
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
        generator: torch.Generator | Sequence[torch.Generator] | None = None,
    ) -> list[list[Caption]]:
        def spell(numbers: list[int], score: float, is_cut: bool) -> Caption:
            words = self.vocabulary.decode(numbers)
            return Caption(self.tokenizer.join(words), words, score, is_cut)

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

    def encode(self, encode: Encoder) -> tuple[Features, list[list[str]] | None]:
        """What the decoder reads of some photos, and the tagger's words for each."""
        tagger = self.tagger
        labels = tagger.words(tagger.probabilities(encode(tagger.backbone))) if tagger else None
        features = encode(self.backbone)
        features = self.memory.of_photos(features) if self.memory else features
        return self.with_labels(features, labels), labels

    def for_records(self, records: Sequence[Record]) -> Callable[[Sequence[int]], list[Caption]]:
        encoder_of = record_encoders(records)

        def caption(rows: Sequence[int]) -> list[Caption]:
            photos = [records[n].path for n in rows]
            generators = self._generators(photos, self.search, EVALUATION_SEED)
            found = self.describe(self.encode(encoder_of(rows))[0], None, generators)
            return [best for best, *_ in found]

        if self._samples_apart(self.search):
            return lambda rows: [best for row in rows for best in caption([row])]
        return caption

    def require_language(self, language: str, dataset: str) -> None:
        require_language(self.vocabulary.words, language, dataset)

    def summary(self) -> dict[str, str]:
        backbone, tagger = self.backbone, self.tagger
        kept = "ready-made features" if backbone in self.region_backbones() else "stored here"
        return (
            {
                "decoder": f"`{type(self.decoder).__name__}`",
                "backbone": f"`{backbone.name}`, "
                + ("frozen, and downloaded by name" if backbone.is_published else kept),
                "text": f"{len(self.vocabulary.words)} words, `{self.tokenizer.name}` tokenizer",
            }
            | (
                {"tagger": f"{len(tagger.labels)} labels, threshold {tagger.threshold}"}
                if tagger
                else {}
            )
            | (
                {"memory": f"the vectors of {len(self.memory.keys):,} sentences"}
                if self.memory
                else {}
            )
        )

    def write_export(self, folder: Path) -> None:
        require_extra("export", "onnxscript")
        from tuwen.captioning.export import export_captioner

        export_captioner(self, folder)

    def _samples_apart(self, search: Search) -> bool:
        """In bfloat16 a batch rounds otherwise than one photo does, and that can change a draw."""
        return search.sample and self.backbone.uses_bfloat16

    def _generators(
        self, photos: Sequence[Photo], search: Search, seed: int | None
    ) -> list[torch.Generator]:
        seeds = photo_seeds(photos, search, seed)
        return [torch.Generator(self.backbone.device).manual_seed(each) for each in seeds]


def _encoder(photos: Sequence[Photo]) -> Encoder:
    @cache  # a backbone may serve several parts
    def encode(backbone: Backbone) -> Features:
        return backbone.encode(torch.stack([backbone.preprocessing(photo) for photo in photos]))

    return encode
