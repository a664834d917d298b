"""The features that a backbone extracts from a batch of photos."""

from typing import NamedTuple

from torch import Tensor


class Features(NamedTuple):
    vector: Tensor  # [photos, vector_size]
    grid: Tensor  # [photos, regions, region_size], a square read row by row
    labels: Tensor | None = None  # [photos, vocabulary]: 1 at each word that a tagger predicts


class FeatureShape(NamedTuple):
    vector_size: int
    regions: int
    region_size: int


class RegionSetShape(FeatureShape):
    """Up to `regions` unordered regions in place of a grid. A row of zeros is padding."""


def absent_regions(grid: Tensor) -> Tensor:
    return (grid == 0).all(2)  # [photos, regions]


def mean_region(grid: Tensor, absent: Tensor | None) -> Tensor:
    return grid.mean(1) if absent is None else grid.sum(1) / (~absent).sum(1, keepdim=True)
