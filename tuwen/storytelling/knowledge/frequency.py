"""The frequency baseline for relations, after Zellers et al. 2018, "Neural Motifs"."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import torch
from torch import Tensor

from tuwen.storytelling.knowledge.recall import Predictor
from tuwen.storytelling.networks.message_passing import all_pairs
from tuwen.storytelling.scene import Region, Scene

BACKOFF = 1e-3  # the weight of a predicate's overall share, which breaks ties and fills gaps


@dataclass
class FrequencyBaseline:
    """Answers the predicate that was commonest in training for a pair's two classes.

    The classes are the true ones, or else those that `classifier` gives the regions.
    """

    objects: list[str]
    predicates: list[str]
    probabilities: Tensor  # [subject's class, object's class, 1 + predicates]; 0 is no relation
    classifier: Predictor | None = None

    @classmethod
    def counted(cls, scenes: Iterable[Scene], objects: list[str], predicates: list[str]) -> Self:
        seen = Counter[tuple[int, int, int]]()
        for scene in scenes:
            classes = [objects.index(region.label) for region in scene.regions]
            related = [(s, o, 1 + predicates.index(name)) for s, name, o in scene.relations]
            unrelated = set(permutations(range(len(classes)), 2)) - {r[:2] for r in related}
            seen.update((classes[s], classes[o], predicate) for s, o, predicate in related)
            seen.update((classes[s], classes[o], 0) for s, o in unrelated)
        counts = torch.zeros(len(objects), len(objects), 1 + len(predicates), dtype=torch.float64)
        for cell, count in seen.items():
            counts[cell] = count
        counts[..., 1:] += BACKOFF * counts.sum((0, 1))[1:] / counts.sum()
        counts[..., 0] += 1  # so that classes never seen together rank last
        return cls(objects, predicates, counts / counts.sum(2, keepdim=True))

    def predict(self, regions: Sequence[Region], vectors: Tensor) -> tuple[Tensor, Tensor]:
        if self.classifier:
            objects = self.classifier.predict(regions, vectors)[0]
        else:
            objects = torch.eye(len(self.objects))[[self.objects.index(r.label) for r in regions]]
        subjects, things = objects.argmax(1)[all_pairs(len(regions))]
        return objects, self.probabilities[subjects, things]
