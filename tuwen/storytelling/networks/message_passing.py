"""Xu et al. 2017, "Scene Graph Generation by Iterative Message Passing"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tuwen.errors import require_counts
from tuwen.storytelling.scene import Region, Relation

GEOMETRY_SIZE = 14


def all_pairs(regions: int) -> Tensor:
    """Every subject with every other region as its object: [2, regions * (regions - 1)]."""
    return (~torch.eye(regions, dtype=torch.bool)).nonzero().T


class RelationPredictor(nn.Module):
    def __init__(
        self,
        region_size: int,
        objects: Sequence[str],
        predicates: Sequence[str],
        hidden_size: int = 512,
        iterations: int = 2,
        relations_per_region: int = 2,
    ) -> None:
        super().__init__()
        require_counts(hidden_size=hidden_size, relations_per_region=relations_per_region)
        require_counts(0, iterations=iterations)
        self.objects, self.predicates = list(objects), list(predicates)
        self.hidden_size, self.iterations = hidden_size, iterations
        self.relations_per_region, size = relations_per_region, hidden_size
        self.node_input = nn.Sequential(
            nn.BatchNorm1d(region_size, eps=1e-8), nn.Linear(region_size, size), nn.ReLU()
        )
        self.geometry = nn.Sequential(nn.Linear(GEOMETRY_SIZE, size), nn.ReLU())
        self.edge_input = nn.Sequential(nn.Linear(4 * size, size), nn.ReLU())
        self.node_gru, self.edge_gru = nn.GRUCell(size, size), nn.GRUCell(size, size)
        self.subject_gates, self.object_gates = nn.Linear(2 * size, 2), nn.Linear(2 * size, 2)
        self.object_output = nn.Linear(size, len(objects))
        self.predicate_output = nn.Linear(size, 1 + len(predicates))  # 0: no relation

    def forward(self, vectors: Tensor, boxes: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of each region's class and each pair's predicate. Many photos make one graph."""
        s, o = pairs
        x, geometry = self.node_input(vectors), self.geometry(_pair_geometry(boxes[s], boxes[o]))
        nodes = self.node_gru(x)
        pair_features = torch.cat([x[s], x[o], x[s] * x[o], geometry], dim=1)
        edges = self.edge_gru(self.edge_input(pair_features))
        for _ in range(self.iterations):
            # Each end of an edge has two gates: on the message from the edge, and on that to it.
            in_s, out_s = self.subject_gates(torch.cat([nodes[s], edges], 1)).sigmoid().chunk(2, 1)
            in_o, out_o = self.object_gates(torch.cat([nodes[o], edges], 1)).sigmoid().chunk(2, 1)
            messages = torch.cat([in_s * edges, in_o * edges])
            to_nodes = messages.new_zeros(nodes.shape).index_add(0, pairs.flatten(), messages)
            to_edges = out_s * nodes[s] + out_o * nodes[o]
            nodes, edges = self.node_gru(to_nodes, nodes), self.edge_gru(to_edges, edges)
        return self.object_output(nodes), self.predicate_output(edges)

    @torch.no_grad()
    def predict(self, regions: Sequence[Region], vectors: Tensor) -> tuple[Tensor, Tensor]:
        """For one photo, the probabilities of its regions' classes and `all_pairs`' predicates."""
        device = self.object_output.weight.device
        boxes = torch.tensor([region.box for region in regions], device=device)
        objects, predicates = self(vectors.to(device), boxes, all_pairs(len(regions)).to(device))
        return objects.softmax(1).cpu(), predicates.softmax(1).cpu()

    def relate(self, regions: Sequence[Region], vectors: Tensor) -> list[Relation]:
        """The likeliest relations, at most one for each subject and object."""
        scores, predicates = self.predict(regions, vectors)[1][:, 1:].max(1)
        best = scores.argsort(descending=True)[: self.relations_per_region * len(regions)]
        found = zip(
            all_pairs(len(regions)).T[best].tolist(), predicates[best].tolist(), strict=True
        )
        return [Relation(s, self.predicates[predicate], o) for (s, o), predicate in found]


def _pair_geometry(a: Tensor, b: Tensor) -> Tensor:
    size_a, size_b = a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2]
    shift = (b[:, :2] + b[:, 2:] - a[:, :2] - a[:, 2:]) / (size_a + size_b)
    return torch.cat([a, b, shift.asinh(), shift.abs().log1p(), (size_a / size_b).log()], dim=1)
