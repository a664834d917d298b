"""Photos with the labels that their captions give them, for the tagger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from tuwen.captioning.batches import PhotoReader
from tuwen.data.records import Record
from tuwen.errors import require
from tuwen.text.content_words import nouns_and_verbs
from tuwen.vision.features import Features


def words_by_photo(records: Sequence[Record], language: str) -> list[list[str]]:
    captions = [caption for record in records for caption in record.captions]
    words = iter(nouns_and_verbs(captions, language))
    return [[w for caption in islice(words, len(r.captions)) for w in caption] for r in records]


def choose_labels(training_words: Sequence[Sequence[str]], min_count: int) -> list[str]:
    counts = Counter(word for words in training_words for word in words)
    labels = sorted(word for word, count in counts.items() if count >= min_count)
    require(
        labels,
        f"No noun or verb occurs {min_count} times in the training captions. "
        "Lower tagger.min_count, or set model.labels=false.",
    )
    return labels


def label_targets(words: Sequence[Sequence[str]], labels: Sequence[str]) -> Tensor:
    columns: Mapping[str, int] = {label: column for column, label in enumerate(labels)}
    targets = torch.zeros(len(words), len(labels), dtype=torch.bool)
    for row, present in zip(targets, words, strict=True):
        row[[columns[word] for word in present if word in columns]] = True
    return targets


@dataclass(frozen=True)
class LabelledPhotos(torch.utils.data.Dataset[int]):
    records: Sequence[Record]
    targets: Tensor  # [photos, labels]
    read_photos: PhotoReader
    augment: bool = False

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, rows: list[int]) -> tuple[Features | Tensor, Tensor]:
        photos = self.read_photos([self.records[row] for row in rows], self.augment)
        return photos, self.targets[rows].float()
