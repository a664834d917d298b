"""A frozen backbone's features, computed once for each photo."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
import torch

from tuwen.hardware import inference_batch_size
from tuwen.storage.own_sources import class_fingerprints
from tuwen.storage.row_cache import Rows, cached_rows
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features, FeatureShape
from tuwen.vision.photos import Crop, Photo


@dataclass(frozen=True)
class FeatureCache:
    rows: Rows
    shape: FeatureShape

    def read(self, fingerprints: Sequence[str]) -> Features:
        values = torch.from_numpy(self.rows.read(fingerprints)).float()
        vector, grid = values.tensor_split([self.shape.vector_size], dim=1)
        return Features(
            vector.contiguous(), grid.unflatten(1, (self.shape.regions, -1)).contiguous()
        )


def cache_features(backbone: Backbone, photos: Mapping[str, Photo | Crop]) -> FeatureCache:
    """`photos` are keyed by a fingerprint of each file's bytes, and a crop's by its box too."""

    def encode(missing: Sequence[str]) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor() as pool:
            starts = range(0, len(missing) + size, size)  # the last batch is empty
            batches = ([photos[key] for key in missing[n : n + size]] for n in starts)
            # `map` starts at once, so the next batch is decoded while the backbone reads this one.
            for pixels, _next in pairwise(pool.map(backbone.preprocessing, b) for b in batches):
                vector, grid, _ = backbone.encode(torch.stack(list(pixels)))
                yield from torch.cat([vector, grid.flatten(1)], dim=1).cpu().numpy()

    shape, size = backbone.shape, inference_batch_size(backbone.device)
    key = [
        backbone.source,
        backbone.weights_fingerprint(),
        asdict(backbone.preprocessing),
        shape,
        backbone.uses_bfloat16,
        *class_fingerprints(backbone),
    ]
    width = shape.vector_size + shape.regions * shape.region_size
    label = f"Running {backbone.name} over"
    rows = cached_rows("features", key, "float16", (width,), photos, encode, label, batch_size=size)
    return FeatureCache(rows, shape)
