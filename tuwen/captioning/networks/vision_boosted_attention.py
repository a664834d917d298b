"""VBA: a word attends to the earlier words that look at the same regions as it does."""

import torch
from torch import Tensor, nn

from tuwen.captioning.networks.attention import (
    distances,
    join_heads,
    softmax_over_regions,
    split_heads,
)
from tuwen.captioning.networks.layouts import CaptionMajor

RUNNING_SUM_ON = {"cpu"}  # a GPU would wait for the check of the range, and MPS has no float64
LARGEST_AFFINITY = 150  # below this, products of their exponentials fit in float64


class VisionBoostedAttention(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_value, self.key = nn.Linear(size, 2 * size), nn.Linear(size, size)
        self.output = nn.Linear(size, size)

    def prepare(self, regions: Tensor) -> Tensor:
        return split_heads(self.key(regions), self.heads).contiguous()

    def forward(
        self,
        x: Tensor,
        layout: CaptionMajor,
        keys: Tensor,
        past: Tensor | None,
        absent: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Returns the output, and each word's affinities and value so far: the next `past`."""
        q, v = split_heads(layout.pad(self.query_value(x)), 2 * self.heads).chunk(2, dim=1)
        affinity = q @ keys.mT * q.shape[3] ** -0.5  # equation 4: [rows, heads, words, regions]
        so_far = torch.cat([affinity, v], dim=3)
        so_far = so_far if past is None else torch.cat([past, so_far], dim=2)
        earlier, v = so_far.split([keys.shape[2], v.shape[3]], dim=3)

        word_to_region = softmax_over_regions(affinity, absent)  # equation 6
        weights = word_to_word(word_to_region, earlier)
        return self.output(layout.unpad(join_heads(weights @ v))), so_far  # equation 7


def word_to_word(word_to_region: Tensor, earlier: Tensor) -> Tensor:
    """From word t to each region, and on to word j by equation 5: [rows, heads, t, j].

    That softmax is normalised anew for each t: one over all words would leak the future.
    """
    words = word_to_region.shape[2]
    is_later = distances(words, earlier.shape[2], earlier.device) < 0
    may_check_range = earlier.device.type in RUNNING_SUM_ON and not torch.compiler.is_exporting()
    if may_check_range and earlier.abs().max() < LARGEST_AFFINITY:
        odds = earlier.double().exp()  # its denominators are then a running sum
        weights = word_to_region / odds.cumsum(2)[:, :, -words:] @ odds.mT
        return weights.masked_fill(is_later, 0).to(earlier.dtype)

    up_to_t = earlier[:, :, None].masked_fill(is_later[..., None], -torch.inf)
    region_to_word = up_to_t.softmax(3)  # [rows, heads, t, j, regions], which is slow on a CPU
    return (region_to_word * word_to_region[:, :, :, None]).sum(4)
