"""RPA: causal self-attention with relative positions on keys and values (Shaw et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.captioning.networks.attention import FUSED_ON, distances, join_heads, split_heads
from tuwen.captioning.networks.layouts import CaptionMajor


class RelativeSelfAttention(nn.Module):
    """With `max_distance=None`, plain self-attention."""

    def __init__(self, size: int, heads: int, max_distance: int | None) -> None:
        super().__init__()
        self.heads, self.max_distance = heads, max_distance
        self.query_key_value, self.output = nn.Linear(size, 3 * size), nn.Linear(size, size)
        if max_distance is not None:  # no word looks ahead, so k + 1 of the 2k + 1 offsets occur
            self.key_offsets = nn.Embedding(max_distance + 1, size // heads)
            self.value_offsets = nn.Embedding(max_distance + 1, size // heads)

    def forward(
        self, x: Tensor, layout: CaptionMajor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the output, and the keys and values so far: the next call's `past`."""
        projected = split_heads(layout.pad(self.query_key_value(x)), 3 * self.heads)
        q, so_far = projected.split([self.heads, 2 * self.heads], dim=1)
        so_far = so_far if past is None else torch.cat([past, so_far], dim=2)
        k, v = so_far.chunk(2, dim=1)
        behind = distances(q.shape[2], k.shape[2], x.device)

        if self.max_distance is None and q.device.type in FUSED_ON:
            z = F.scaled_dot_product_attention(q, k, v, behind >= 0)
        elif self.max_distance is None:
            z = (q @ k.mT * q.shape[3] ** -0.5).masked_fill(behind < 0, -torch.inf).softmax(3) @ v
        else:
            offsets = behind.clamp(0, self.max_distance)  # equation 10
            e = q @ k.mT + torch.einsum("bhid,ijd->bhij", q, self.key_offsets(offsets))  # 8
            a = (e * q.shape[3] ** -0.5).masked_fill(behind < 0, -torch.inf).softmax(3)
            z = a @ v + torch.einsum("bhij,ijd->bhid", a, self.value_offsets(offsets))  # 9
        return self.output(layout.unpad(join_heads(z))), so_far
