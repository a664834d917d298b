"""DF-GAN's one-way discriminator: one score says that a picture is real and fits its text."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.errors import require_counts
from tuwen.painting.networks.gate import Gate
from tuwen.painting.networks.generator import doublings

WIDTHS = (1, 2, 4, 8, 8, 8, 8)  # from 256 px down to 4; a smaller picture keeps the first ones


class DownBlock(nn.Module):
    def __init__(self, before: int, after: int, gated: bool = False) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.Conv2d(before, after, 4, 2, 1, bias=False),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
            nn.LeakyReLU(0.2, inplace=True),
        )
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)
        self.gate = Gate() if gated else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(F.avg_pool2d(x, 2)) + self.gate(self.residual(x))


class Discriminator(nn.Module):
    def __init__(
        self, sentence_size: int, image_size: int = 256, width: int = 64, gates: bool = False
    ) -> None:
        super().__init__()
        require_counts(width=width)
        channels = [n * width for n in WIDTHS[: 1 + doublings(image_size)]]
        blocks = (DownBlock(before, after, gates) for before, after in pairwise(channels))
        self.trunk = nn.Sequential(nn.Conv2d(3, width, 3, 1, 1), *blocks)
        self.head = nn.Sequential(
            nn.Conv2d(channels[-1] + sentence_size, 2 * width, 3, 1, 1, bias=False),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(2 * width, 1, 4, bias=False),
        )

    def encode(self, pictures: Tensor) -> Tensor:
        """[pictures, channels, 4, 4], which can then be judged against any sentence."""
        return self.trunk(pictures.contiguous(memory_format=torch.channels_last))

    def judge(self, features: Tensor, sentences: Tensor) -> Tensor:
        everywhere = sentences[:, :, None, None].expand(-1, -1, 4, 4)
        return self.head(torch.cat([features, everywhere], dim=1)).flatten().float()

    def forward(self, pictures: Tensor, sentences: Tensor) -> Tensor:
        return self.judge(self.encode(pictures), sentences)
