"""Scenes with known relations, joined into one graph for the relation predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tuwen.storytelling.networks.message_passing import all_pairs
from tuwen.storytelling.scene import Scene
from tuwen.vision.vectors import Vectors


class GraphBatch(NamedTuple):
    vectors: Tensor  # [regions, size]
    boxes: Tensor  # [regions, 4]
    objects: Tensor  # [regions]
    pairs: Tensor  # [2, pairs]
    predicates: Tensor  # [pairs, 1 + predicates]: probabilities; column 0 is no relation


@dataclass(frozen=True)
class GraphCollator:
    vectors: Vectors
    objects: list[str]
    predicates: list[str]

    def __call__(self, scenes: Sequence[Scene]) -> GraphBatch:
        pairs, predicates, offset = [], [], 0
        for scene in scenes:
            count = len(scene.regions)
            table = torch.zeros(count, count, 1 + len(self.predicates))
            for subject, predicate, thing in scene.relations:
                table[subject, thing, 1 + self.predicates.index(predicate)] = 1
            table[..., 0] = ~table.any(2)
            table /= table.sum(2, keepdim=True)
            own = all_pairs(count)
            pairs.append(own + offset)
            predicates.append(table[own[0], own[1]])
            offset += count
        regions = [region for scene in scenes for region in scene.regions]
        return GraphBatch(
            vectors=self.vectors([key for scene in scenes for key in scene.region_keys]),
            boxes=torch.tensor([region.box for region in regions]),
            objects=torch.tensor([self.objects.index(region.label) for region in regions]),
            pairs=torch.cat(pairs, dim=1),
            predicates=torch.cat(predicates),
        )
