"""Recall@K of scene graphs, as in Xu et al. 2017, on the true boxes."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Protocol

from torch import Tensor

from tuwen.storytelling.networks.message_passing import all_pairs
from tuwen.storytelling.scene import Region, Scene

KS = (5, 20, 50, 100)


class Predictor(Protocol):
    objects: list[str]
    predicates: list[str]

    def predict(self, regions: Sequence[Region], vectors: Tensor) -> tuple[Tensor, Tensor]: ...


def relation_recall(
    predictor: Predictor, scenes: Iterable[tuple[Scene, Tensor]], ks: Sequence[int] = KS
) -> dict[str, float]:
    """predcls: the predicate is right. sgcls: so are both objects. x100, averaged over photos."""
    recalls: dict[str, list[float]] = {}
    for scene, vectors in scenes:
        objects, predicates = predictor.predict(scene.regions, vectors)
        (confidence, classes), (scores, best) = objects.max(1), predicates[:, 1:].max(1)
        label_ok = [
            predictor.objects[c] == r.label for c, r in zip(classes, scene.regions, strict=True)
        ]
        pairs, truth = all_pairs(len(scene.regions)), set(scene.relations)
        predicted = [
            (s, predictor.predicates[p], o)
            for (s, o), p in zip(pairs.T.tolist(), best, strict=True)
        ]
        for task, ranking in (("predcls", scores), ("sgcls", scores * confidence[pairs].prod(0))):
            ranked = [predicted[n] for n in ranking.argsort(descending=True)]
            right = [
                (s, p, o) in truth and (task == "predcls" or (label_ok[s] and label_ok[o]))
                for s, p, o in ranked
            ]
            for k in ks:
                recalls.setdefault(f"{task}_recall@{k}", []).append(sum(right[:k]) / len(truth))
    return {name: round(100 * fmean(values), 2) for name, values in recalls.items()}


def recall_ceiling(scenes: Iterable[Scene]) -> float:
    """The most that any K allows: a pair gets one predicate, and may truly have several."""
    shares = (
        len({(r.subject, r.object) for r in scene.relations}) / len(set(scene.relations))
        for scene in scenes
    )
    return round(100 * fmean(shares), 2)
