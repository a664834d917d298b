"""Graph convolution over a scene's objects and relations (the story paper's 2.2.3)."""

import warnings

import torch
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its own use of torch.jit
    from torch_geometric.nn import GINEConv


class SceneGraphConvolution(nn.Module):
    """Each object averages its neighbours, shifted by the relation's embedding. None is pooled."""

    def __init__(self, size: int, predicates: int, depth: int) -> None:
        super().__init__()
        self.as_subject, self.as_object = (nn.Embedding(predicates, size) for _ in range(2))
        self.layers = nn.ModuleList(
            GINEConv(nn.Linear(size, size), aggr="mean") for _ in range(depth)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(depth))

    def forward(self, x: Tensor, edges: Tensor, predicates: Tensor) -> Tensor:
        """`edges` is [2, relations], from subject to object. Messages go both ways."""
        both_ways = torch.cat([edges, edges.flip(0)], dim=1)
        relations = torch.cat([self.as_subject(predicates), self.as_object(predicates)])
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(x + layer(x, both_ways, relations).relu())
        return x
