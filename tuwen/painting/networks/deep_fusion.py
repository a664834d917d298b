"""DF-GAN's up-block, in which the text scales and shifts every channel (equations 8 and 9)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.painting.networks.gate import Gate


class Affine(nn.Module):
    """A scale and shift predicted from the sentence, initialised to the identity."""

    def __init__(self, condition_size: int, channels: int) -> None:
        super().__init__()
        self.gamma = _mlp(condition_size, channels, start=1)
        self.beta = _mlp(condition_size, channels, start=0)

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        return torch.addcmul(self.beta(c)[:, :, None, None], self.gamma(c)[:, :, None, None], x)


def _mlp(inputs: int, outputs: int, start: float) -> nn.Sequential:
    last = nn.Linear(outputs, outputs)
    nn.init.zeros_(last.weight)
    nn.init.constant_(last.bias, start)
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), last)


class DFBlock(nn.Module):
    def __init__(self, condition_size: int, channels: int, batch_norm: bool = False) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False) if batch_norm else nn.Identity()
        self.first, self.second = (Affine(condition_size, channels) for _ in range(2))

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        return self.second(self.first(self.norm(x), c).relu_(), c).relu_()


class LightBlock(nn.Module):
    """In place of a DFBlock: one affine layer and a leaky ReLU."""

    def __init__(self, condition_size: int, channels: int, batch_norm: bool = False) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False) if batch_norm else nn.Identity()
        self.affine = Affine(condition_size, channels)

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        return F.leaky_relu_(self.affine(self.norm(x), c), 0.2)


class UpBlock(nn.Module):
    def __init__(
        self,
        condition_size: int,
        before: int,
        after: int,
        doubles: bool,
        batch_norm: bool = False,
        light: bool = False,
        gated: bool = False,
    ) -> None:
        super().__init__()
        self.doubles = doubles
        fusion = partial(LightBlock if light else DFBlock, condition_size, batch_norm=batch_norm)
        self.fuse1, self.conv1 = fusion(before), nn.Conv2d(before, after, 3, 1, 1)
        self.fuse2, self.conv2 = fusion(after), nn.Conv2d(after, after, 3, 1, 1)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)
        self.gate = Gate() if gated else nn.Identity()

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        # Both treat each pixel alone, so before doubling they give the same for a quarter the work.
        h, x = self.fuse1(x, c), self.shortcut(x)
        if self.doubles:
            h, x = upsample_and_convolve(h, self.conv1), F.interpolate(x, scale_factor=2)
        else:
            h = self.conv1(h)
        return x + self.gate(self.conv2(self.fuse2(h, c)))


def upsample_and_convolve(x: Tensor, convolution: nn.Conv2d) -> Tensor:
    """Equals a 3 x 3 `convolution` of `x` with each pixel doubled, for 4/9 of the work.

    The weights that would read copies of the same pixel are added up first.
    """
    kernel = F.pad(convolution.weight.flip(2, 3).transpose(0, 1), (1, 1, 1, 1))
    kernel = kernel[:, :, 1:] + kernel[:, :, :-1]
    kernel = kernel[..., 1:] + kernel[..., :-1]  # [before, after, 4, 4]
    return F.conv_transpose2d(x, kernel, convolution.bias, stride=2, padding=1)
