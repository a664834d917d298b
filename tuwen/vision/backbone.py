"""An image network by name, frozen or fine-tuned, that gives a global vector and a grid."""

from dataclasses import asdict
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from tuwen.errors import UserError, first_line, require, require_choice, require_counts
from tuwen.hardware import has_fast_bfloat16
from tuwen.storage.files import Json
from tuwen.storage.stages import weights_fingerprint
from tuwen.vision.features import Features, FeatureShape
from tuwen.vision.photos import Photo
from tuwen.vision.pooling import pool_to_grid
from tuwen.vision.preprocessing import Preprocessing
from tuwen.vision.trunks import TRUNKS

INCEPTION = {"source": "torchvision", "name": "inception_v3"}  # the papers' usual one


class Backbone(nn.Module):
    def __init__(
        self,
        source: str,
        name: str,
        pretrained: bool = True,
        weights: str | None = None,
        image_size: int | None = None,
        grid_size: int | None = None,
        finetune: bool = False,
        precision: str = "auto",
        architecture: Json | None = None,
        preprocessing: Json | None = None,
    ) -> None:
        """conf/backbone/_defaults.yaml explains the settings; the last two are a stored model's."""
        super().__init__()
        require_choice("backbone.source", source, TRUNKS)
        require_choice("backbone.precision", precision, ["auto", "float32", "bfloat16"])
        require_counts(image_size=1 if image_size is None else image_size)
        require_counts(grid_size=1 if grid_size is None else grid_size)
        is_folder = source == "transformers" and Path(name).is_dir()
        self.source, self.name = source, Path(name).resolve().name if is_folder else name
        self.grid_size, self.finetune, self.precision = grid_size, finetune, precision
        # Only weights that anybody can download by name may be left out of a stored model.
        self.is_published = pretrained and not (finetune or weights or is_folder)

        with torch.random.fork_rng(devices=[], enabled=not finetune):
            if not finetune:
                torch.default_generator.manual_seed(0)  # random frozen weights share one cache
            try:
                file = Path(weights).expanduser() if weights else None
                self.trunk = TRUNKS[source](name, pretrained, file, architecture)
            except UserError:
                raise
            except Exception as error:  # three libraries and their HTTP clients, many types
                raise UserError(
                    f"Cannot load the {source} backbone {weights or name}: {first_line(error)}\n"
                    "Check its name and the connection. Without a download, give a file as "
                    "backbone.weights=PATH, or choose another, such as backbone=dinov2_small."
                ) from None
        trunk = self.trunk
        self.preprocessing = (
            Preprocessing(**preprocessing)
            if preprocessing
            else Preprocessing(image_size or trunk.image_size, list(trunk.mean), list(trunk.std))
        )
        self.requires_grad_(finetune)
        self.shape = self._measure_shape()
        self.train()

    def _measure_shape(self) -> FeatureShape:
        size = self.preprocessing.size
        try:
            with torch.no_grad():
                features = self.eval()(torch.zeros(1, 3, size, size))
        except (RuntimeError, ValueError, AssertionError) as error:
            raise UserError(
                f"{self.name} cannot read photos of {size} px: {first_line(error)} "
                "Change backbone.image_size."
            ) from None
        return FeatureShape(features.vector.shape[1], *features.grid.shape[1:])

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.finetune)  # frozen includes batch-norm statistics

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def uses_bfloat16(self) -> bool:
        automatic = self.precision == "auto" and has_fast_bfloat16(self.device)
        return automatic or self.precision == "bfloat16"

    def forward(self, pixels: Tensor) -> Features:
        vector, feature_map = self.trunk(pixels)
        if self.grid_size:
            feature_map = pool_to_grid(feature_map.float(), self.grid_size)
        return Features(vector, feature_map.flatten(2).mT)  # grid: [photos, regions, size]

    @torch.no_grad()
    def encode(self, pixels: Tensor) -> Features:
        """Features for prediction, rounded to the cache's float16 so that the two paths agree."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            vector, grid, _ = self(pixels.to(self.device))
        features = Features(vector.half().float(), grid.half().float().contiguous())
        require(
            features.vector.isfinite().all() and features.grid.isfinite().all(),
            f"The features of {self.name} overflow float16. Use pretrained weights, or train "
            "random ones with backbone.finetune=true.",
        )
        return features

    def features_of(self, photos: Features | Tensor) -> Features:
        """Features from the cache or from pixels, with gradients while the backbone trains."""
        if isinstance(photos, Features):
            return Features(photos.vector.to(self.device), photos.grid.to(self.device))
        return self(photos) if self.training else self.encode(photos)

    def attention_on(self, photo: Photo, weights: Tensor) -> Tensor | None:
        """Each word's weights on the regions, as a square over the photo, read row by row."""
        return weights

    def weights_fingerprint(self) -> str:
        return weights_fingerprint(self.state_dict().values())

    def description(self) -> Json:
        """Arguments that rebuild this backbone, with its weights if they are published."""
        return {
            "source": self.source,
            "name": self.name,
            "pretrained": self.is_published,
            "grid_size": self.grid_size,
            "precision": self.precision,
            "architecture": None if self.is_published else self.trunk.architecture,
            "preprocessing": asdict(self.preprocessing),
        }


def frozen_weights(backbone: Backbone | None) -> dict[str, Tensor]:
    """A frozen backbone's weights, named as in a checkpoint, which omits them."""
    return backbone.state_dict(prefix="backbone.") if backbone and not backbone.finetune else {}
