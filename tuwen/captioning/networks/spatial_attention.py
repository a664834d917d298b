"""Spatial attention with a visual sentinel (Lu et al. 2017): dual attention's equation 7."""

import torch
from torch import Tensor, nn

from tuwen.decoding.decoder import Rows


class SpatialAttention(nn.Module):
    def __init__(self, region_size: int, hidden_size: int, size: int, sentinel: bool) -> None:
        super().__init__()
        self.region_key = nn.Linear(region_size, size)
        self.sentinel_key = nn.Linear(hidden_size, size) if sentinel else None
        self.query = nn.Linear(hidden_size, size, bias=False)
        self.score = nn.Linear(size, 1, bias=False)
        self.context = nn.Linear(region_size, hidden_size)

    def prepare(self, grid: Tensor) -> Rows:
        """For a grid that is the same for every word, and so is projected once."""
        return {"keys": self.region_key(grid), "values": self.context(grid)}

    def forward(
        self, photo: Rows, h: Tensor, s: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The context, the weights over the regions, and the sentinel's weight alpha.

        `photo` has a `grid`, or what `prepare` made of one.
        """
        query, grid = self.query(h), photo.get("grid")
        keys = photo["keys"] if grid is None else self.region_key(grid)
        scores = self.score((keys + query[:, None]).tanh_())[..., 0]
        if "absent" in photo:
            scores = scores.masked_fill(photo["absent"], -torch.inf)
        weights = scores.softmax(1)  # [rows, regions]
        if grid is None:  # the weights sum to 1, so the projection may come first
            c = (weights[:, None] @ photo["values"])[:, 0]
        else:
            c = self.context((weights[:, None] @ grid)[:, 0])
        if self.sentinel_key is None or s is None:
            return c, weights, None
        sentinel_score = self.score((self.sentinel_key(s) + query).tanh())
        alpha = torch.cat([scores, sentinel_score], dim=1).softmax(1)[:, -1:]
        return alpha * s + (1 - alpha) * c, weights, alpha[:, 0]
