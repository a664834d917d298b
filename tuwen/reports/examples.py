"""A few test outputs beside their photos, as rows for a dashboard."""

import random

from PIL import Image

Example = dict[str, str | float | Image.Image | None]
COUNT, THUMBNAIL = 16, 256


def example_rows(count: int) -> list[int]:
    """The same in every run, so that runs can be set side by side."""
    return random.Random(0).sample(range(count), min(COUNT, count))
