"""Relations read off the boxes, which need no training."""

import math
from collections.abc import Sequence

from tuwen.storytelling.scene import Region, Relation
from tuwen.vision.photos import Box

NEIGHBOURS = 2
INSIDE, OVERLAPS = 0.9, 0.3  # shares of the smaller box that the other covers


def geometric_relations(regions: Sequence[Region]) -> list[Relation]:
    """Each region with its nearest neighbours, and each such pair once."""
    centres = [
        ((left + right) / 2, (top + bottom) / 2) for _, (left, top, right, bottom) in regions
    ]
    pairs = set()
    for i, centre in enumerate(centres):
        others = sorted((math.dist(centre, other), j) for j, other in enumerate(centres) if j != i)
        pairs |= {(min(i, j), max(i, j)) for _, j in others[:NEIGHBOURS]}

    relations = []
    for pair in sorted(pairs):
        small, large = sorted(pair, key=lambda n: _area(regions[n].box))
        covered = _overlap(regions[small].box, regions[large].box) / _area(regions[small].box)
        across, down = (abs(a - b) for a, b in zip(centres[small], centres[large], strict=True))
        if covered >= OVERLAPS:
            relations.append(Relation(small, "inside" if covered >= INSIDE else "overlaps", large))
        else:
            first, second = sorted(pair, key=lambda n: centres[n][down > across])
            relations.append(Relation(first, "above" if down > across else "left of", second))
    return relations


def _area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def _overlap(a: Box, b: Box) -> float:
    return _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
