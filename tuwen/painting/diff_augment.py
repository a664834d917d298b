"""Differentiable augmentation (Zhao et al. 2020), of all that the discriminator sees."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def _translation(x: Tensor) -> Tensor:
    size = x.shape[-1]
    reach = size // 8
    padded, corners = F.pad(x, [reach] * 4), torch.randint(2 * reach + 1, (len(x), 2)).tolist()
    views = zip(padded, corners, strict=True)
    return torch.stack([one[:, top : top + size, left : left + size] for one, (top, left) in views])


def _warp(x: Tensor) -> Tensor:
    """A slight zoom, stretch and turn."""
    zoom = 1 + 0.5 * (torch.rand(len(x), 1, 1, device=x.device) - 0.5)
    skew = 0.3 * (torch.rand(len(x), 2, 3, device=x.device) - 0.5)
    with torch.autocast(x.device.type, enabled=False):  # bfloat16 would round the grid
        grid = F.affine_grid(zoom * torch.eye(2, 3, device=x.device) + skew, [*x.shape], False)
        return F.grid_sample(x.float(), grid, padding_mode="reflection", align_corners=False)


def _cutout(x: Tensor) -> Tensor:
    size = x.shape[-1]
    centres = size * torch.rand(2, len(x), 1, device=x.device)
    rows, columns = (torch.arange(size, device=x.device) + 0.5 - centres).abs() < size / 4
    return x * ~(rows[:, None, :, None] & columns[:, None, None, :])


def _colour(x: Tensor) -> Tensor:
    """Brightness, saturation and contrast. Hues stay, because captions name them."""
    brightness, saturation, contrast = torch.rand(3, len(x), 1, 1, 1, device=x.device).to(x.dtype)
    x = x + brightness - 0.5
    x = x.mean(1, keepdim=True).lerp(x, 2 * saturation)
    return x.mean((1, 2, 3), keepdim=True).lerp(x, contrast + 0.5)


def _brightness(x: Tensor) -> Tensor:
    return x + 0.4 * (torch.rand(len(x), 1, 1, 1, device=x.device).to(x.dtype) - 0.5)


AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "colour": _colour,
    "brightness": _brightness,
    "warp": _warp,
    "translation": _translation,
    "cutout": _cutout,
}


def diff_augment(pictures: Tensor, names: Sequence[str]) -> Tensor:
    for name, augmentation in AUGMENTATIONS.items():
        pictures = augmentation(pictures) if name in names else pictures
    return pictures
