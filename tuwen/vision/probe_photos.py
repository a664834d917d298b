"""Generated pictures, for checking that two forms of a model agree."""

import numpy as np
from PIL import Image

SIZE, CELLS = (640, 480), 6  # large enough for a processor to cut it into tiles


def probe_photo(seed: int) -> Image.Image:
    cells = np.random.default_rng(seed).integers(0, 256, (CELLS, CELLS, 3), np.uint8)
    return Image.fromarray(cells).resize(SIZE)
