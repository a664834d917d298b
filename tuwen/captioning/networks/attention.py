"""Multi-head attention (Vaswani et al. 2017): shared pieces, and attention to the photo."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.captioning.networks.layouts import CaptionMajor

# On a CPU, torch's fused attention makes a training step on captions a third slower.
FUSED_ON = {"cuda", "mps"}


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(2, (heads, -1)).transpose(1, 2)  # [rows, heads, length, head_size]


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)  # [rows, length, size]


def distances(queries: int, keys: int, device: torch.device) -> Tensor:
    """How far each key is behind each query, the queries being the last words: [queries, keys]."""
    positions = torch.arange(keys, device=device)
    return positions[keys - queries :, None] - positions


def sinusoids(positions: Tensor, size: int) -> Tensor:
    rates = 10_000 ** (-torch.arange(0, size, 2, device=positions.device) / size)
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :size]


def softmax_over_regions(scores: Tensor, absent: Tensor | None) -> Tensor:
    """`scores` is [rows, heads, length, regions], and `absent` [rows, regions]."""
    if absent is not None:
        scores = scores.masked_fill(absent[:, None, None], -torch.inf)
    return scores.softmax(3)


class CrossAttention(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = nn.Linear(size, size), nn.Linear(size, 2 * size)
        self.output = nn.Linear(size, size)

    def prepare(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, apart: as halves of one tensor, every step would copy them."""
        k, v = split_heads(self.key_value(regions), 2 * self.heads).chunk(2, dim=1)
        return k.contiguous(), v.contiguous()

    def forward(
        self,
        x: Tensor,
        layout: CaptionMajor,
        k: Tensor,
        v: Tensor,
        absent: Tensor | None = None,
        needs_weights: bool = True,
    ) -> tuple[Tensor, Tensor | None]:
        q, weights = split_heads(layout.pad(self.query(x)), self.heads), None
        if needs_weights or q.device.type not in FUSED_ON:
            weights = softmax_over_regions(q @ k.mT * q.shape[3] ** -0.5, absent)
            z = weights @ v
        else:
            present = None if absent is None else ~absent[:, None, None]
            z = F.scaled_dot_product_attention(q, k, v, present)
        return self.output(layout.unpad(join_heads(z))), weights
