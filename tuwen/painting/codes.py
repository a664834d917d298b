"""Photo codes, which make a generator's pictures as varied as its photos.

The generator learns to redraw each training photo from a short code of it, and later draws from
codes near those. See docs/better_pictures.md.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.console import progress
from tuwen.errors import require
from tuwen.painting.batches import PictureDataset
from tuwen.painting.networks.frozen_features import FrozenFeatures
from tuwen.storage.stages import cached_folder, weights_fingerprint
from tuwen.training.seeds import rewound_randomness
from tuwen.vision.pooling import pool_to_grid

KEPT, JITTER = 0.95, 0.3  # of the code, and of the noise: together they have a variance near 1
STAGE, GRID, THUMBNAIL = 2, 4, 8  # a code sums up that stage's features and a copy of that size
COLOURS = 3 * THUMBNAIL**2
FITTED_PHOTOS, BANK_PHOTOS, BATCH_SIZE = 2048, 8192, 32
NEIGHBOURS = 0.06  # the share of a bank's photos that may lend a prompt their code
RIDGE = 0.1  # as a share of the sentences' sum of squares, in each dimension
CHOOSING_NOISE = 2  # the numbers after a code's own, which choose the photo and its side


def with_codes(noise: Tensor, codes: Tensor) -> Tensor:
    """The noise, with its first numbers moved near the codes."""
    near, rest = noise[:, : codes.shape[1]], noise[:, codes.shape[1] :]
    return torch.cat([KEPT * codes + JITTER * near, rest], dim=1)


@dataclass
class CodeBank:
    """The codes of training photos, in a random order."""

    codes: Tensor  # [photos, sides, size]
    sentences: Tensor  # [photos, sentence size]: the direction of each photo's mean caption

    def __post_init__(self) -> None:
        """Ridge regression tells how a code changes with its photo's captions."""
        centred, (count, size) = self.sentences - self.sentences.mean(0), self.sentences.shape
        gram = centred.T @ centred + RIDGE * count / size * torch.eye(size).to(centred)
        self.slope = torch.linalg.solve(gram, centred.T @ self.codes.mean(1))

    @classmethod
    def of(cls, training: PictureDataset) -> "CodeBank | None":
        if training.codes is None:
            return None
        order = _shuffled(len(training))[:BANK_PHOTOS]
        captions = (training.sentences[training.starts[n] : training.starts[n + 1]] for n in order)
        means = torch.stack([each.float().mean(0) for each in captions])
        return cls(training.codes[order], F.normalize(means))

    def steer(self, sentences: Tensor, noise: Tensor) -> Tensor:
        """Each noise, near the code of a photo whose captions resemble its sentence.

        The code is shifted by what the sentence says and those captions do not.
        """
        count, sides, size = self.codes.shape
        directions = F.normalize(sentences)
        cosines = directions @ self.sentences.T
        nearest = cosines.topk(math.ceil(NEIGHBOURS * count)).indices
        quantiles = ((noise[:, size : size + CHOOSING_NOISE] / math.sqrt(2)).erf() + 1) / 2
        # The first of them after a random place in the bank. That is not uniform for one sentence,
        # but a random rank would give another photo whenever rounding swapped two cosines.
        place = (quantiles[:, :1] * count).long()
        photos = (place + ((nearest + count - place) % count).amin(1, keepdim=True)) % count
        side = (quantiles[:, 1] * sides).long().clamp(max=sides - 1)
        shift = (directions - self.sentences[photos[:, 0]]) @ self.slope
        return with_codes(noise, self.codes[photos[:, 0], side] + shift)


class PhotoEncoder(nn.Module):
    """From photos to codes: whitened principal components of their features.

    The first `size` give a photo's layout and colours, and the semantic ones what it shows.
    It is fitted once and kept in the checkpoints, so later photos get codes of the same meaning.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, network: FrozenFeatures, size: int, semantic_size: int = 0) -> None:
        super().__init__()
        self.sizes = size, semantic_size
        self.parts = network.channels[STAGE] * GRID**2, COLOURS, network.channels[-1]
        most = [min(FITTED_PHOTOS // 2, n) for n in (sum(self.parts[:2]), self.parts[2])]
        require(
            size <= most[0] and semantic_size <= most[1],
            f"With {network.name}, model.code_size goes up to {most[0]:,}, and "
            f"model.semantic_code_size to {most[1]:,}.",
        )
        self.register_buffer("mean", torch.zeros(sum(self.parts)))
        self.register_buffer("axes", torch.zeros(sum(self.parts), sum(self.sizes)))

    @torch.no_grad()
    def codes(self, training: PictureDataset, network: FrozenFeatures) -> Tensor:
        """[photos, sides, size], through the cache. A mirrored photo has its own."""

        def build(folder: Path) -> None:
            order, mean, axes = _shuffled(len(training)), self.mean.cpu(), self.axes.cpu()
            batches = _feature_batches(training, network, order)
            if axes.any():
                codes = _projected(batches, mean, axes)
            else:
                codes, mean, axes = self._fitted(batches)
            found = {"mean": mean, "axes": axes, "codes": codes[torch.tensor(order).argsort()]}
            (folder / "codes.safetensors").write_bytes(safetensors.torch.save(found))

        weights = weights_fingerprint([*network.state_dict().values(), self.mean, self.axes])
        photos = [record.key for record in training.records]
        key = [weights, network.size, photos, training.image_size, training.augment, self.sizes]
        folder = cached_folder("photo-codes", key, build)
        found = safetensors.torch.load_file(folder / "codes.safetensors")
        codes = found.pop("codes")
        self.load_state_dict(found)
        return codes

    def _fitted(self, batches: Iterator[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The codes, with the mean and the axes that give them. The first photos decide those."""
        first = torch.cat([*islice(batches, FITTED_PHOTOS // BATCH_SIZE)])
        mean = first.mean((0, 1))
        grid, colours, pooled = (first - mean).flatten(0, 1).split(self.parts, dim=1)
        size, semantic_size = self.sizes
        axes = torch.block_diag(
            _principal_axes([grid, colours], size), _principal_axes([pooled], semantic_size)
        )
        codes = _projected(chain([first], batches), mean, axes)
        # An axis has no sign of its own, and a resumed run needs the same on any machine.
        whitening = torch.where(codes[0, 0] < 0, -1, 1) / codes.std((0, 1)).clamp(min=1e-9)
        return codes * whitening, mean, (axes * whitening).contiguous()


def _principal_axes(parts: Sequence[Tensor], size: int) -> Tensor:
    """Of centred features, whose parts count equally: [features, size]."""
    scale = torch.cat([(1 / part.norm().clamp(min=1e-6)).expand(part.shape[1]) for part in parts])
    if not size:
        return torch.zeros(len(scale), 0)
    scaled = torch.cat([*parts], dim=1) * scale
    with rewound_randomness(scaled.device):
        torch.default_generator.manual_seed(0)
        _, _, axes = torch.svd_lowrank(scaled, min(2 * size, *scaled.shape), niter=6)
    return scale[:, None] * axes[:, :size]


def _projected(batches: Iterable[Tensor], mean: Tensor, axes: Tensor) -> Tensor:
    return torch.cat([(batch - mean) @ axes for batch in batches])


def _feature_batches(
    training: PictureDataset, network: FrozenFeatures, rows: Sequence[int]
) -> Iterator[Tensor]:
    starts = range(0, len(rows), BATCH_SIZE)
    for start in progress(starts, "photo codes", len(starts), unit="batch"):
        yield _features(training, network, rows[start : start + BATCH_SIZE])


def _features(training: PictureDataset, network: FrozenFeatures, rows: Sequence[int]) -> Tensor:
    """[photos, sides, features]"""
    photos = training.whole_photos(rows).to(network.get_buffer("mean").device)
    sides = []
    for side in [photos, photos.flip(3)] if training.augment else [photos]:
        stages = network(side)
        parts = pool_to_grid(stages[STAGE], GRID), thumbnails(side), stages[-1].mean((2, 3))
        sides.append(torch.cat([part.flatten(1) for part in parts], dim=1))
    return torch.stack(sides, dim=1).cpu()


def thumbnails(pictures: Tensor) -> Tensor:
    return F.avg_pool2d(pictures.float(), pictures.shape[-1] // THUMBNAIL)


def _shuffled(count: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0)).tolist()
