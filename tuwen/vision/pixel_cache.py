"""Photos decoded and resized once, so that loading never holds a GAN's training up."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

from tuwen.storage.row_cache import Rows, cached_rows
from tuwen.vision.photos import Crop, Photo, load_photo

CHUNK_SIZE = 64


def middle_square(photo: Photo | Crop, size: int) -> Image.Image:
    """Cropped, since a generator would learn to draw squashed photos squashed."""
    return ImageOps.fit(load_photo(photo, at_least=2 * size), (size, size))


def cache_pixels(photos: Mapping[str, Photo | Crop], size: int) -> Rows:
    """Rows of [size, size, 3] bytes."""

    def decode(missing: Sequence[str]) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor() as pool:
            for start in range(0, len(missing), CHUNK_SIZE):
                keys = missing[start : start + CHUNK_SIZE]
                yield from pool.map(lambda key: np.asarray(middle_square(photos[key], size)), keys)

    return cached_rows("pixels", size, "uint8", (size, size, 3), photos, decode, "Resizing")
