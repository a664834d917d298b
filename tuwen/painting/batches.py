"""Batches for a GAN and its text encoder. An epoch shows each photo once, with any one caption."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from tuwen.data.records import Record
from tuwen.storage.row_cache import Rows
from tuwen.text.vocabulary import PAD
from tuwen.vision.feature_cache import FeatureCache
from tuwen.vision.features import Features
from tuwen.vision.preprocessing import Preprocessing


class Prompt(NamedTuple):
    text: str
    record: Record  # the photo that it describes


def choose_prompts(records: Sequence[Record], count: int) -> list[Prompt]:
    """Every photo's first caption, then every second, in one mixed order whatever the seed."""
    mixed = random.Random(0).sample(sorted(records, key=lambda r: r.name), len(records))
    rounds = zip_longest(*([Prompt(text, r) for text in r.captions] for r in mixed))
    return [prompt for prompts in rounds for prompt in prompts if prompt][:count]


def group_numbers(records: Sequence[Record]) -> Tensor:
    """Equal for photos that one caption may fit: those of a class, or copies of one photo."""
    numbers: dict[str, int] = {}
    return torch.tensor([numbers.setdefault(r.label or r.key, len(numbers)) for r in records])


@dataclass
class _EachPhoto(Dataset[int]):
    records: Sequence[Record] = field(repr=False)

    def __post_init__(self) -> None:
        self.starts = [0, *accumulate(len(record.captions) for record in self.records)]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> int:
        return index

    def any_caption(self, row: int) -> int:
        """Its place among all the photos' captions."""
        return int(torch.randint(self.starts[row], self.starts[row + 1], ()))


@dataclass
class PictureDataset(_EachPhoto):
    pixels: Rows
    sentences: Tensor  # [captions, size]
    image_size: int
    augment: bool
    batches_at_once: int = 1  # the module accumulates its gradient over so many
    codes: Tensor | None = None  # [photos, sides, size]
    typicality: Tensor | None = None  # of each photo, which comes with the codes

    def collate(self, rows: Sequence[int]) -> tuple[Tensor, ...]:
        """Photos from -1 to 1, their sentences, and any codes."""
        photos, sides = self.whole_photos(rows), [0] * len(rows)
        if self.augment:
            views = [self._random_view(photo) for photo in photos.permute(0, 2, 3, 1)]
            photos = torch.stack([view for view, _ in views]).permute(0, 3, 1, 2)
            sides = [side for _, side in views]
        sentences = self.sentences[[self.any_caption(row) for row in rows]].float()
        return photos, sentences, *([] if self.codes is None else [self.codes[list(rows), sides]])

    def whole_photos(self, rows: Sequence[int]) -> Tensor:
        photos = torch.from_numpy(self.pixels.read([self.records[row].key for row in rows]))
        return photos.permute(0, 3, 1, 2) / 127.5 - 1

    def _random_view(self, photo: Tensor) -> tuple[Tensor, int]:
        """A crop, and its side: 1 if it is mirrored."""
        size = self.image_size
        top, left = torch.randint(len(photo) - size + 1, (2,)).tolist()
        view = photo[top : top + size, left : left + size]
        return (view.flip(1), 1) if torch.rand(()) < 0.5 else (view, 0)


@dataclass
class PromptDataset(Dataset[int]):
    sentences: Tensor

    def __len__(self) -> int:
        return len(self.sentences)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Each sentence's seed, which is its number, and the sentences."""
        return torch.tensor(rows), self.sentences[list(rows)].float()


@dataclass
class MatchingDataset(_EachPhoto):
    photos: FeatureCache | Preprocessing
    captions: Sequence[Tensor] = field(repr=False)
    is_training: bool

    def collate(self, rows: Sequence[int]) -> tuple[Features | Tensor, Tensor, Tensor]:
        """Photos, captions as numbers, and groups. Held-out photos keep their first caption."""
        records = [self.records[row] for row in rows]
        places = [self.any_caption(row) if self.is_training else self.starts[row] for row in rows]
        tokens = pad_sequence([self.captions[place] for place in places], True, PAD)
        if isinstance(self.photos, FeatureCache):
            return self.photos.read([r.key for r in records]), tokens, group_numbers(records)
        pixels = torch.stack([self.photos(record.picture) for record in records])
        return pixels, tokens, group_numbers(records)
