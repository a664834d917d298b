"""Spatial attention with a visual sentinel (Lu et al. 2017): dual attention's equation 7."""

import torch
from torch import Tensor, nn


class SpatialAttention(nn.Module):
    def __init__(self, region_size: int, hidden_size: int, size: int, sentinel: bool) -> None:
        super().__init__()
        self.region_key = nn.Linear(region_size, size)
        self.sentinel_key = nn.Linear(hidden_size, size) if sentinel else None
        self.query = nn.Linear(hidden_size, size, bias=False)
        self.score = nn.Linear(size, 1, bias=False)
        self.context = nn.Linear(region_size, hidden_size)

    def forward(
        self, grid: Tensor, h: Tensor, s: Tensor | None, absent: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The context, the weights over the regions, and the sentinel's weight alpha."""
        query = self.query(h)
        scores = self.score((self.region_key(grid) + query[:, None]).tanh())[..., 0]
        if absent is not None:
            scores = scores.masked_fill(absent, -torch.inf)
        weights = scores.softmax(1)  # [rows, regions]
        c = self.context((weights[:, None] @ grid)[:, 0])
        if self.sentinel_key is None or s is None:
            return c, weights, None
        sentinel_score = self.score((self.sentinel_key(s) + query).tanh())
        alpha = torch.cat([scores, sentinel_score], dim=1).softmax(1)[:, -1:]
        return alpha * s + (1 - alpha) * c, weights, alpha[:, 0]
