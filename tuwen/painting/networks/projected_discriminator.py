"""Sauer et al. 2021: small heads judge a frozen network's features, here against a sentence."""

from collections.abc import Sequence
from itertools import compress
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from tuwen.errors import require_counts
from tuwen.painting.networks.frozen_features import STAGES, FrozenFeatures
from tuwen.vision.pooling import GridPool

WHOLE_GRID, WHOLE_SIZE = 3, 256
EARLY_STAGES = 2  # their heads halve the grid; the later ones' are twice as wide


class ProjectionHead(nn.Module):
    """A logit for each position, conditioned by projection (Miyato and Koyama 2018)."""

    def __init__(self, sentence_size: int, size: int) -> None:
        super().__init__()
        self.realness, self.sentence = nn.Linear(size, 1), nn.Linear(sentence_size, size)

    def forward(self, hidden: Tensor, sentences: Tensor) -> Tensor:
        """From [pictures, positions, size] to [pictures, positions]."""
        fit = hidden @ self.sentence(sentences)[:, :, None] / hidden.shape[2] ** 0.5
        return (self.realness(hidden) + fit)[:, :, 0].float()


class Head(nn.Module):
    """Its input is standardised, and mixed by a frozen rotation, so that no channel dominates."""

    centre: Tensor
    scale: Tensor

    def __init__(self, channels: int, width: int, halves: bool) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(1, channels, 1, 1))
        self.register_buffer("scale", torch.ones(1, channels, 1, 1))
        self.register_buffer("mix", nn.init.orthogonal_(torch.empty(channels, channels, 1, 1)))
        self.body = nn.Sequential(
            spectral_norm(nn.Conv2d(channels, width, *((4, 2, 1) if halves else (3, 1, 1)))),
            nn.LeakyReLU(0.2),
            spectral_norm(nn.Conv2d(width, width, 3, 1, 1)),
            nn.LeakyReLU(0.2),
        )

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.centre.to(x.dtype)) * self.scale.to(x.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(F.conv2d(x, self.get_buffer("mix")))


class ProjectedDiscriminator(nn.Module):
    """conf/model/dfgan_cbam.yaml explains the settings."""

    def __init__(
        self,
        sentence_size: int,
        image_size: int,
        width: int = 64,
        name: str = "resnet18.a1_in1k",
        pretrained: bool = True,
        size: int | None = None,
        whole_picture: bool = True,
        second: str | None = None,
    ) -> None:
        super().__init__()
        require_counts(width=width)
        size, self.is_published = size or min(224, image_size * 3 // 2), pretrained
        self.frozen = FrozenFeatures(name, pretrained, size)
        self.second = FrozenFeatures(second, pretrained, size) if second else None
        channels = [count for network in self.networks().values() for count in network.channels]
        self.is_late = [n % STAGES >= EARLY_STAGES for n in range(len(channels))]
        widths = [2 * width if is_late else width for is_late in self.is_late]
        self.heads = nn.ModuleList(
            Head(channels[n], widths[n], halves=not self.is_late[n]) for n in range(len(widths))
        )
        self.wholes = nn.ModuleList(  # on the late stages
            nn.Sequential(
                GridPool(WHOLE_GRID),
                nn.Flatten(),
                spectral_norm(nn.Linear(WHOLE_GRID**2 * 2 * width, WHOLE_SIZE)),
                nn.LeakyReLU(0.2),
            )
            for _ in range(sum(self.is_late) * whole_picture)
        )
        sizes = widths + [WHOLE_SIZE] * len(self.wholes)
        self.verdicts = nn.ModuleList(ProjectionHead(sentence_size, size) for size in sizes)
        self.matching = nn.Sequential(nn.Dropout(0.2), nn.Linear(sum(channels), sentence_size))
        self.register_buffer("pooled_scale", torch.zeros(sum(channels)))

    def networks(self) -> dict[str, FrozenFeatures]:
        """The frozen ones, by attribute."""
        return {"frozen": self.frozen} | ({"second": self.second} if self.second else {})

    @torch.no_grad()
    def calibrate(self, photos: Tensor) -> None:
        """Takes each channel's mean and spread from some real photos, unless it has them."""
        if self.get_buffer("pooled_scale").any():
            return
        batches = map(self._stages, photos.split(16))
        stages = [torch.cat(each) for each in zip(*batches, strict=True)]
        for head, x in zip(cast(Sequence[Head], self.heads), stages, strict=True):
            head.centre.copy_(x.mean((0, 2, 3), keepdim=True))
            head.scale.copy_(1 / (x.std((0, 2, 3), keepdim=True) + 0.1 * x.std() + 1e-6))
        spread = _pooled(self._standardised(stages)).std(0, correction=0)
        self.get_buffer("pooled_scale").copy_(1 / (spread + 0.1 * spread.mean() + 1e-3))

    def project(self, pictures: Tensor) -> list[Tensor]:
        """The part that no update changes, so that one pass serves both networks'."""
        return self._standardised(self._stages(pictures))

    def encode(self, projected: Sequence[Tensor]) -> list[Tensor]:
        """For each verdict: [pictures, places, size]. A whole picture is one place."""
        maps = [head(x) for head, x in zip(self.heads, projected, strict=True)]
        late = compress(maps, self.is_late)
        wholes = [whole(x)[:, None] for whole, x in zip(self.wholes, late, strict=False)]
        return [x.flatten(2).mT for x in maps] + wholes

    def judge(self, encoded: Sequence[Tensor], sentences: Tensor) -> list[Tensor]:
        return [verdict(x, sentences) for verdict, x in zip(self.verdicts, encoded, strict=True)]

    def as_sentences(self, projected: Sequence[Tensor]) -> Tensor:
        """Where the pictures lie among the sentences."""
        return self.matching(_pooled(projected) * self.get_buffer("pooled_scale"))

    def _stages(self, pictures: Tensor) -> list[Tensor]:
        return [x for network in self.networks().values() for x in network(pictures)]

    def _standardised(self, stages: Sequence[Tensor]) -> list[Tensor]:
        heads = cast(Sequence[Head], self.heads)
        return [head.standardise(x) for head, x in zip(heads, stages, strict=True)]


def _pooled(stages: Sequence[Tensor]) -> Tensor:
    return torch.cat([x.mean((2, 3), dtype=torch.float32) for x in stages], dim=1)
