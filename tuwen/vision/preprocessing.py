"""From a photo to a backbone's input, the same in training, the cache and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from tuwen.vision.photos import Crop, Photo, load_photo


@dataclass(frozen=True)
class Preprocessing:
    """Squashes the whole photo to a square, since a crop would cut off what captions name."""

    size: int
    mean: Sequence[float]
    std: Sequence[float]

    def __call__(self, photo: Photo | Crop, augment: bool = False) -> Tensor:
        image = load_photo(photo, at_least=2 * self.size)
        if augment:
            image = _random_view(image)
        image = image.resize((self.size, self.size), Image.Resampling.BICUBIC)
        pixels = v2.functional.pil_to_tensor(image).to(torch.float32) / 255  # [3, size, size]
        return v2.functional.normalize(pixels, list(self.mean), list(self.std))


def _random_view(image: Image.Image) -> Image.Image:
    """A mild crop and a flip. Colours stay as they are, because captions name them."""
    width, height = (max(1, round(side * (1 - 0.2 * torch.rand(1).item()))) for side in image.size)
    return v2.Compose([v2.RandomCrop((height, width)), v2.RandomHorizontalFlip()])(image)
