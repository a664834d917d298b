"""A seed for each photo, so that its sample depends on neither its batch nor its place."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from tuwen.decoding.search_settings import SearchSettings
from tuwen.storage.stages import file_fingerprint, fingerprint
from tuwen.vision.photos import Photo, load_photo

EVALUATION_SEED = 0


def photo_seeds(photos: Iterable[Photo], search: SearchSettings, seed: int | None) -> list[int]:
    """Empty, unless the search samples and has a seed."""
    if seed is None or not search.sample:
        return []
    return [int(fingerprint([int(seed), photo_key(photo)])[:15], 16) for photo in photos]


def photo_key(photo: Photo) -> str:
    """A fingerprint of its content, or its name if it has only precomputed features."""
    if isinstance(photo, Image.Image):
        return fingerprint([photo.size, hashlib.sha256(load_photo(photo).tobytes()).hexdigest()])
    path = Path(photo)
    return file_fingerprint(path) if path.is_file() else str(path)
