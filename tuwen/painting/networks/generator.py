"""Zhang and Zhang: DF-GAN's generator, with conditioning augmentation and CBAM. See docs/gan.md."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from tuwen.errors import require, require_counts
from tuwen.painting.networks.cbam import CBAM
from tuwen.painting.networks.conditioning import ConditioningAugmentation
from tuwen.painting.networks.deep_fusion import UpBlock

DOUBLINGS = {32: 3, 64: 4, 128: 5, 256: 6}  # from 4 x 4, for each size of picture
WIDTHS = (8, 8, 8, 8, 4, 2, 1)  # of the blocks at 256 px; a smaller picture keeps the last ones
NORM_BATCHES = (30, 32)  # so many batches, of so many sentences


def doublings(image_size: int) -> int:
    require(
        type(image_size) is int and image_size in DOUBLINGS,
        f"model.image_size may be 32, 64, 128 or 256, not {image_size!r}.",
    )
    return DOUBLINGS[image_size]


def as_bytes(pictures: Tensor) -> Tensor:
    """A generator's pictures as levels from 0 to 255: [pictures, height, width, 3]."""
    return ((pictures.clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1)


class Generator(nn.Module):
    def __init__(
        self,
        sentence_size: int,
        image_size: int = 256,
        width: int = 64,
        noise_size: int = 100,
        condition_size: int = 100,
        conditioning_augmentation: bool = True,
        cbam: bool = True,
        noise_in_blocks: bool = False,
        tanh: bool = True,
        cbam_residual: bool = False,
        batch_norm: bool = False,
        light_blocks: bool = False,
        gates: bool = False,
        mirror: bool = False,
    ) -> None:
        super().__init__()
        require_counts(width=width, noise_size=noise_size, condition_size=condition_size)
        self.image_size, self.noise_in_blocks, self.tanh = image_size, noise_in_blocks, tanh
        self.mirror = mirror
        self.draws = [noise_size, condition_size]  # z, and the augmentation's epsilon
        self.augment = None
        if conditioning_augmentation:
            self.augment = ConditioningAugmentation(sentence_size, condition_size)
        c_size = (condition_size if self.augment else sentence_size) + noise_size * noise_in_blocks

        channels = [8 * width, *(n * width for n in WIDTHS[-1 - doublings(image_size) :])]
        self.start = nn.Linear(noise_size, 4 * 4 * channels[0])
        self.blocks = nn.ModuleList(
            UpBlock(c_size, before, after, number > 0, batch_norm, light_blocks, gates)
            for number, (before, after) in enumerate(pairwise(channels))
            if number > 0 or not light_blocks
        )
        self.cbam = CBAM(width, cbam_residual) if cbam else nn.Identity()
        self.norm = nn.BatchNorm2d(width) if batch_norm else nn.Identity()
        self.output = nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(width, 3, 3, 1, 1))

    @property
    def noise_size(self) -> int:
        """All the noise in one picture."""
        return sum(self.draws)

    def forward(self, sentences: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures, where -1 is black and 1 white, and the augmentation's KL term."""
        z, epsilon = noise.split(self.draws, dim=1)
        c, kl = self.augment(sentences, epsilon) if self.augment else (sentences, z.new_zeros(()))
        c = torch.cat([c, z], dim=1) if self.noise_in_blocks else c
        # Channels last in memory, where convolutions are fastest.
        x = self.start(z).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)  # [pictures, channels, 4, 4]
        for block in self.blocks:
            x = block(x, c)
        x = self.norm(self.cbam(x))
        pictures = self.output(x).float()  # in bfloat16, tanh is flat from 3.5 on
        if self.mirror:
            pictures = torch.where(z[:, -1, None, None, None] < 0, pictures.flip(3), pictures)
        return pictures.tanh() if self.tanh else pictures, kl

    @torch.no_grad()
    def measure_batch_statistics(
        self, sentences: Tensor, steer: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        """The same for the same weights. It leaves the generator ready to draw.

        `steer` gives the generator's noise for some sentences and their Gaussian noise.
        """
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d):
                norm.reset_running_stats()
                norm.momentum = None  # a plain mean over the batches
        seeded, device = torch.Generator().manual_seed(0), self.start.weight.device
        for rows in torch.randint(len(sentences), NORM_BATCHES, generator=seeded):
            noise = torch.randn(len(rows), self.noise_size, generator=seeded)
            chosen = sentences[rows].float()
            self.train()(chosen.to(device), steer(chosen, noise).to(device))
        self.eval()
