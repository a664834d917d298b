"""What a backbone makes of a batch of photos."""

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
