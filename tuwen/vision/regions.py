"""Precomputed detector regions (Anderson et al. 2018), in place of a backbone."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tuwen.errors import UserError, require, require_counts
from tuwen.storage.files import Json
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features, RegionSetShape, absent_regions, mean_region
from tuwen.vision.photos import Photo
from tuwen.vision.region_files import RegionFiles, Regions

SOURCE = "files"
MAP_SIDE = 24  # of the grid on which attention to boxes is drawn


@dataclass
class RegionLookup:
    """This backbone's preprocessing: from a photo's name to its regions, padded with zeros."""

    shape: RegionSetShape
    files: RegionFiles | None

    def __call__(self, photo: Photo, augment: bool = False) -> Tensor:
        features = torch.tensor(self.regions(photo).features)
        count, size = features.shape
        require(
            size == self.shape.region_size,
            f"The regions of {photo} have {size} numbers each, and this model reads "
            f"{self.shape.region_size}. Use features from one extractor.",
        )
        require(
            count <= self.shape.regions,
            f"{photo} has {count} regions, and backbone.max_regions is {self.shape.regions}. "
            "Train with a larger one.",
        )
        return nn.functional.pad(features, (0, 0, 0, self.shape.regions - count))

    def regions(self, photo: Photo) -> Regions:
        if not isinstance(photo, str | os.PathLike):
            raise UserError("Regions are found by a photo's name. Give its path, not an image.")
        return self.require_files().read(Path(photo))

    def require_files(self) -> RegionFiles:
        if self.files is None:
            raise UserError(
                "This model reads ready-made region features, not pixels. Name their file or "
                "folder with --regions (read_regions(PATH) in Python)."
            )
        return self.files


class RegionBackbone(Backbone):
    preprocessing: Any

    def __init__(
        self,
        path: str | None = None,
        max_regions: int = 100,
        region_size: int | None = None,
        source: str = SOURCE,
        name: str = "regions",
        precision: str = "auto",
        **network: object,
    ) -> None:
        """A stored model has no `path`, and gives `region_size`. Features are read as they are."""
        nn.Module.__init__(self)  # there is no trunk to load
        require_counts(max_regions=max_regions)
        for setting, value in network.items():
            require(not value, f"backbone.{setting} does not apply to ready-made regions.")
        self.source, self.name, self.precision = SOURCE, name, "float32"
        self.grid_size, self.finetune, self.is_published = None, False, False
        files = None if path is None else RegionFiles(Path(str(path)).expanduser())
        size = region_size or (files and files.region_size())
        if not size:
            raise UserError("Name the region features' file or folder with backbone.path=PATH.")
        self.shape = shape = RegionSetShape(size, max_regions, size)
        self.preprocessing = RegionLookup(shape, files)
        self.register_buffer("anchor", torch.empty(0), persistent=False)  # follows `to(device)`
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.get_buffer("anchor").device

    def forward(self, padded: Tensor) -> Features:
        absent = absent_regions(padded)
        most = int((~absent).any(0).nonzero().max()) + 1
        return Features(mean_region(padded, absent), padded[:, :most].contiguous())

    def encode(self, padded: Tensor) -> Features:
        return self(padded.to(self.device))

    def attention_on(self, photo: Photo, weights: Tensor) -> Tensor | None:
        """Each region's weight is spread over its box; None where the files have no boxes."""
        boxes = self.preprocessing.regions(photo).boxes
        if boxes is None:
            return None
        edges = MAP_SIDE * torch.tensor(boxes[: weights.shape[1]], dtype=weights.dtype)[..., None]
        cells = torch.arange(MAP_SIDE)
        across, down = ((edges[:, :2] < cells + 1) & (edges[:, 2:] > cells)).float().unbind(1)
        covered = (down[:, :, None] * across[:, None]).flatten(1)  # [regions, cells]
        return weights @ nn.functional.normalize(covered, p=1, dim=1)

    def weights_fingerprint(self) -> str:
        return self.preprocessing.require_files().fingerprint()

    def description(self) -> Json:
        _, regions, size = self.shape
        return {"source": SOURCE, "name": self.name, "max_regions": regions, "region_size": size}
