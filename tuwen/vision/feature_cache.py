"""A frozen backbone's features, computed once for each photo and read through a memory map.

An entry is two append-only files: float16 rows, and the fingerprint of each row's photo. A row
counts once its fingerprint is written, so a killed build goes on where it stopped.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from tuwen.console import note, progress
from tuwen.errors import require
from tuwen.stages import locked_entry
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features, FeatureShape
from tuwen.vision.photos import Crop, Photo

BATCH_SIZE = 16


@dataclass(frozen=True)
class FeatureCache:
    """Holds no open file, so loader workers can be spawned with it."""

    path: Path
    shape: FeatureShape
    rows: dict[str, int]

    def read(self, fingerprints: Sequence[str]) -> Features:
        table = np.memmap(self.path, np.float16, "r", shape=(len(self.rows), _width(self.shape)))
        values = torch.from_numpy(table[[self.rows[key] for key in fingerprints]]).float()
        vector, grid = values.tensor_split([self.shape.vector_size], dim=1)
        return Features(
            vector.contiguous(), grid.unflatten(1, (self.shape.regions, -1)).contiguous()
        )


def cache_features(backbone: Backbone, photos: Mapping[str, Photo | Crop]) -> FeatureCache:
    """`photos` are keyed by a fingerprint of each file's bytes, and a crop's by its box too."""
    key = [
        backbone.source,
        backbone.weights_fingerprint(),
        asdict(backbone.preprocessing),
        backbone.shape,
        backbone.uses_bfloat16,
    ]
    row_bytes = 2 * _width(backbone.shape)
    with locked_entry("features", key) as entry:
        entry.mkdir(exist_ok=True)
        rows_path, index_path = entry / "rows.float16", entry / "photos.txt"
        with rows_path.open("ab") as rows, index_path.open("a+b") as index:
            index.seek(0)
            known = index.read().decode().split("\n")[:-1][: rows_path.stat().st_size // row_bytes]
            index.truncate(sum(len(line) + 1 for line in known))
            rows.truncate(len(known) * row_bytes)

            missing = sorted(photos.keys() - set(known))
            if missing:
                _announce(backbone, len(missing), len(missing) * row_bytes, entry)
            encoded = _encode(backbone, [photos[fingerprint] for fingerprint in missing])
            for number, row in enumerate(progress(encoded, "features", len(missing))):
                rows.write(row.tobytes())
                rows.flush()
                index.write(f"{missing[number]}\n".encode())
                index.flush()
            os.fsync(rows.fileno())
    return FeatureCache(rows_path, backbone.shape, {k: i for i, k in enumerate(known + missing)})


def _width(shape: FeatureShape) -> int:
    return shape.vector_size + shape.regions * shape.region_size


def _announce(backbone: Backbone, count: int, size: int, entry: Path) -> None:
    free = shutil.disk_usage(entry).free
    require(
        size < free,
        f"The features of {count:,} photos need {size / 1e6:,.0f} MB, but {entry} has "
        f"{free / 1e6:,.0f} MB free. Point TUWEN_CACHE at a larger disk, or lower "
        "backbone.grid_size.",
    )
    note(f"Running {backbone.name} once over {count:,} pictures: {size / 1e6:,.0f} MB in {entry}")


def _encode(backbone: Backbone, photos: Sequence[Photo | Crop]) -> Iterator[np.ndarray]:
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(photos), BATCH_SIZE):
            pixels = list(pool.map(backbone.preprocessing, photos[start : start + BATCH_SIZE]))
            features = backbone.encode(torch.stack(pixels))
            rows = torch.cat([features.vector, features.grid.flatten(1)], dim=1)
            yield from rows.half().cpu().numpy()
