"""From records to batches: pixels or cached features, and captions as numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from tuwen.captioning.networks.sentence_memory import Queries
from tuwen.captioning.sentences import training_records
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.text.corpus import Corpus
from tuwen.text.vocabulary import PAD
from tuwen.vision.backbone import Backbone
from tuwen.vision.feature_cache import FeatureCache, cache_features
from tuwen.vision.features import Features
from tuwen.vision.preprocessing import Preprocessing
from tuwen.vision.regions import RegionBackbone

Encoder = Callable[[Backbone], Features]  # of some photos
Reader = Callable[[Sequence[Record], bool], Features | Tensor | Queries]  # the flag augments
SIDES = re.compile(r"\b(left|right)\b|[左右]", re.IGNORECASE)  # a flip would make these false


@dataclass(frozen=True)
class PhotoReader:
    """Features from the cache if there is one, otherwise pixels."""

    preprocessing: Preprocessing
    cache: FeatureCache | None = None

    @classmethod
    def cached(cls, backbone: Backbone, records: Sequence[Record]) -> "PhotoReader":
        if isinstance(backbone, RegionBackbone):  # its files serve as the cache
            backbone.preprocessing.require_files().require_all([r.path for r in records])
            return cls(backbone.preprocessing)
        photos = {record.fingerprint: record.path for record in records}
        return cls(backbone.preprocessing, cache_features(backbone, photos))

    def __call__(self, records: Sequence[Record], augment: bool = False) -> Features | Tensor:
        if self.cache:
            return self.cache.read([record.fingerprint for record in records])
        may_flip = (not SIDES.search(" ".join(record.captions)) for record in records)
        pairs = zip(records, may_flip, strict=True)
        return torch.stack([self.preprocessing(r.path, augment and flip) for r, flip in pairs])


def record_encoders(records: Sequence[Record]) -> Callable[[Sequence[int]], Encoder]:
    """For any rows of a dataset, through the cache where that pays."""

    @cache
    def reader(backbone: Backbone) -> PhotoReader:
        if backbone.is_published or isinstance(backbone, RegionBackbone):
            return PhotoReader.cached(backbone, records)
        return PhotoReader(backbone.preprocessing)  # nothing would use one run's features again

    return lambda rows: cache(lambda b: b.features_of(reader(b)([records[n] for n in rows])))


class Example(NamedTuple):
    record: Record
    captions: list[list[int]]


class Batch(NamedTuple):
    names: list[str]
    references: list[tuple[str, ...]]  # each photo's captions as the dataset gives them
    photos: Features | Tensor | Queries
    captions: Tensor  # [captions, length], from START to END, then PAD
    owners: Tensor  # [captions]: which of the batch's photos each describes
    labels: list[list[str]] | None  # the tagger's words for each photo


@dataclass
class CaptionDataset(Dataset[Example]):
    examples: Sequence[Example] = field(repr=False)
    read_photos: Reader
    augment: bool = False
    labels: Mapping[str, list[str]] | None = None  # by the photo's fingerprint

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Example:
        return self.examples[index]

    def collate(self, examples: Sequence[Example]) -> Batch:
        records = [example.record for example in examples]
        captions = [torch.tensor(caption) for example in examples for caption in example.captions]
        return Batch(
            names=[record.name for record in records],
            references=[record.captions for record in records],
            photos=self.read_photos(records, self.augment),
            captions=pad_sequence(captions, batch_first=True, padding_value=PAD),
            owners=torch.repeat_interleave(torch.tensor([len(e.captions) for e in examples])),
            labels=[self.labels[r.fingerprint] for r in records] if self.labels else None,
        )


def caption_datasets(
    data: PhotoData, corpus: Corpus, photos: Reader, labels: Mapping[str, list[str]] | None
) -> dict[str, CaptionDataset]:
    datasets = {}
    for split in ("train", "val"):
        is_training = split == "train"
        records = training_records(data) if is_training else data.photos_of()[split]
        encoded = iter(corpus.encode([text for record in records for text in record.captions]))
        examples = [Example(r, list(islice(encoded, len(r.captions)))) for r in records]
        if is_training and data.batch_unit == "caption":
            examples = [Example(r, [one]) for r, captions in examples for one in captions]
        datasets[split] = CaptionDataset(examples, photos, is_training and data.augment, labels)
    return datasets
