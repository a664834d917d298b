"""Finding the objects in a photo."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from tuwen.data.shapes import find_shapes
from tuwen.errors import require, require_choice, require_counts, require_fractions
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.storage.model_hub import announce_download
from tuwen.storytelling.scene import Region
from tuwen.vision.photos import Photo, load_photo

if TYPE_CHECKING:
    from transformers import BaseImageProcessor, PreTrainedModel

SMALLEST_SIDE = 0.005  # as a share of the photo's
SIZES = range(32, 2049)


@dataclass
class Detector:
    """`source` is transformers, or shapes for the demo's photos."""

    source: str = "transformers"
    name: str = "facebook/detr-resnet-50"
    threshold: float = 0.3
    max_regions: int = 30
    size: int | None = None  # of a photo's shorter side; by default the detector's own

    def __post_init__(self) -> None:
        require_choice("detector.source", self.source, ["transformers", "shapes"])
        require_counts(max_regions=self.max_regions)
        require_fractions(threshold=self.threshold)
        is_sized = self.size is None or self.size in SIZES
        require(is_sized, f"detector.size must be null, or from {SIZES[0]} to {SIZES[-1]}.")
        require(
            not self.name.startswith(("/", ".", "~")),
            "detector.name is stored in the model, so it must be a name on the hub, not a path.",
        )

    @functools.cached_property
    def _processor_and_model(self) -> tuple["BaseImageProcessor", "PreTrainedModel"]:
        transformers = quiet_transformers()
        with loading(f"the detector {self.name}"), torch.random.fork_rng(devices=[]):
            announce_download(self.name)
            return (
                transformers.AutoImageProcessor.from_pretrained(self.name),
                transformers.AutoModelForObjectDetection.from_pretrained(self.name),
            )

    @torch.no_grad()
    def __call__(self, photo: Photo, device: torch.device | str = "cpu") -> list[Region]:
        """By falling confidence. One photo at a time, since padding a batch moves the boxes."""
        image = load_photo(photo, at_least=self.size or 800)
        if self.source == "shapes":
            return [Region(*shape) for shape in find_shapes(image)][: self.max_regions]
        processor, model = self._processor_and_model
        size = processor.size
        if self.size:
            size = {"shortest_edge": self.size, "longest_edge": self.size * 5 // 3}
        inputs = processor(image, size=size, return_tensors="pt", input_data_format="channels_last")
        (found,) = processor.post_process_object_detection(
            model.to(device)(**inputs.to(device)), self.threshold
        )
        regions = []
        for number in found["scores"].argsort(descending=True).tolist():
            box = found["boxes"][number].clamp(0, 1).tolist()
            left, top, right, bottom = (round(x, 4) for x in box)
            if min(right - left, bottom - top) >= SMALLEST_SIDE:
                label = model.config.id2label[int(found["labels"][number])]
                regions.append(Region(label.lower(), (left, top, right, bottom)))
        return regions[: self.max_regions]
