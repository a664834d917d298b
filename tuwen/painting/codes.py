"""Photo codes, which make a generator's pictures as varied as its photos.

The generator learns to redraw each training photo from a short code of it, and later draws from
codes near those. See docs/better_pictures.md.
"""

from collections.abc import Iterator, Sequence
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
FITTED_PHOTOS, BATCH_SIZE = 2048, 32


def with_codes(noise: Tensor, codes: Tensor) -> Tensor:
    """The noise, with its first numbers moved near the codes."""
    near, rest = noise[:, : codes.shape[1]], noise[:, codes.shape[1] :]
    return torch.cat([KEPT * codes + JITTER * near, rest], dim=1)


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

    def require_photos(self, count: int) -> None:
        size, semantic_size = self.sizes
        require(
            max(self.sizes) < count,
            f"{count} training photos are too few for codes of {size} numbers and "
            f"{semantic_size} semantic ones. Add model.code_size=0.",
        )

    @torch.no_grad()
    def encode(self, training: PictureDataset, network: FrozenFeatures) -> tuple[Tensor, Tensor]:
        """The photos' codes and their typicality, through the cache.

        Codes are [photos, sides, size]: a mirrored photo has its own.
        """

        def build(folder: Path) -> None:
            order, mean, axes = shuffled(len(training)), self.mean.cpu(), self.axes.cpu()
            batches, is_new = _feature_batches(training, network, order), not axes.any()
            if is_new:
                first = torch.cat([*islice(batches, FITTED_PHOTOS // BATCH_SIZE)])
                batches, (mean, axes) = chain([first], batches), self._fitted(first)
            found = [((x - mean) @ axes, self._typicality(x, mean)) for x in batches]
            codes, typicality = map(torch.cat, zip(*found, strict=True))
            if is_new:
                whitening = _whitening(codes)
                codes, axes = codes * whitening, (axes * whitening).contiguous()
            rows = torch.tensor(order).argsort()
            each = {"codes": codes[rows], "typicality": typicality[rows]}
            saved = safetensors.torch.save({"mean": mean, "axes": axes, **each})
            (folder / "encoded.safetensors").write_bytes(saved)

        weights = weights_fingerprint([*network.state_dict().values(), self.mean, self.axes])
        photos = [record.key for record in training.records]
        key = [weights, network.size, photos, training.image_size, training.augment, self.sizes]
        folder = cached_folder("encoded-photos", key, build)
        found = safetensors.torch.load_file(folder / "encoded.safetensors")
        codes, typicality = found.pop("codes"), found.pop("typicality")
        self.load_state_dict(found)
        return codes, typicality

    def _fitted(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Their mean, and their principal axes."""
        mean = features.mean((0, 1))
        grid, colours, pooled = (features - mean).flatten(0, 1).split(self.parts, dim=1)
        size, semantic_size = self.sizes
        axes = _principal_axes([grid, colours], size), _principal_axes([pooled], semantic_size)
        return mean, torch.block_diag(*axes)

    def _typicality(self, features: Tensor, mean: Tensor) -> Tensor:
        """The cosine of each photo to the mean one, in the last stage. A clear view scores high."""
        pooled = slice(-self.parts[2], None)
        return F.cosine_similarity(features[:, 0, pooled], mean[None, pooled])


def _whitening(codes: Tensor) -> Tensor:
    """An axis has no sign of its own, and a resumed run needs the same on any machine."""
    return torch.where(codes[0, 0] < 0, -1, 1) / codes.std((0, 1)).clamp(min=1e-9)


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


def shuffled(count: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0)).tolist()
