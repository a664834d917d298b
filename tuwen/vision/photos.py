"""The one photo loader: any file becomes an upright RGB picture, or an error that says why not."""

import functools
import json
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps, UnidentifiedImageError

from tuwen.errors import UserError, first_line
from tuwen.storage.stages import cached_each, file_fingerprint
from tuwen.vision import perceptual_hash as hashing

Photo = str | os.PathLike[str] | Image.Image
Box = tuple[float, ...]  # left, top, right and bottom, as shares of the upright photo
ONE_PHOTO = (str, os.PathLike, Image.Image)

MAX_MEGAPIXELS = 175
PHOTO_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".heif",
}
# Found too, so that they are named as unreadable rather than passed over.
PHOTO_SUFFIXES |= {".jxl", ".dng"}
_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF"]
# The kinds of fault. A reason is one of them, and may add a detail in brackets.
MISSING, EMPTY, NO_PICTURE = "the file is missing", "it is empty", "it is not a picture"
DAMAGED, TOO_LARGE = "it cannot be read", f"it is over the limit of {MAX_MEGAPIXELS} megapixels"

register_heif_opener()
# Pillow warns from 89 megapixels, which a phone passes; MAX_MEGAPIXELS is the guard here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class BadPhotoError(UserError):
    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"

    @property
    def kind(self) -> str:
        return self.reason.partition(" (")[0]


class Crop(NamedTuple):
    photo: Photo
    box: Box


def load_photo(photo: Photo | Crop, at_least: int | None = None) -> Image.Image:
    """A large JPEG is decoded at a smaller scale, that keeps `at_least` pixels a side."""
    if isinstance(photo, Crop):
        return _crop(*photo)
    if isinstance(photo, Image.Image):
        return _to_rgb(ImageOps.exif_transpose(photo))
    try:
        with Image.open(photo, formats=_FORMATS) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise BadPhotoError(photo, TOO_LARGE)
            if at_least:
                image.draft(None, (at_least, at_least))
            return _to_rgb(ImageOps.exif_transpose(image))
    except FileNotFoundError:
        raise BadPhotoError(photo, MISSING) from None
    except UnidentifiedImageError:
        reason = f"{NO_PICTURE} ({', '.join(_FORMATS)})"
        raise BadPhotoError(photo, reason if os.path.getsize(photo) else EMPTY) from None
    except Image.DecompressionBombError:
        raise BadPhotoError(photo, TOO_LARGE) from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError) as error:
        raise BadPhotoError(photo, f"{DAMAGED} ({first_line(error)})") from None


def load_thumbnail(photo: Photo, size: int) -> Image.Image:
    """Its longer side is `size`. Pillow's `contain` would round a thin photo's other side to 0."""
    image = load_photo(photo, at_least=size)
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    return image.resize((width, height))


def _crop(photo: Photo, box: Box) -> Image.Image:
    if isinstance(photo, Image.Image):
        image = load_photo(photo)
    else:
        image = _load_cached(Path(photo), os.stat(photo).st_ctime_ns)
    sides = image.size * 2
    left, top, right, bottom = (round(x * side) for x, side in zip(box, sides, strict=True))
    left, top = min(left, image.width - 1), min(top, image.height - 1)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


@functools.lru_cache(maxsize=4)
def _load_cached(path: Path, changed: int) -> Image.Image:
    """A photo's crops come one after another, so decode it once. `changed` keys the cache."""
    return load_photo(path, at_least=1024)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def each_photo(photos: Photo | Iterable[Photo]) -> Iterable[Photo]:
    return [photos] if isinstance(photos, ONE_PHOTO) else photos


def find_photos(folder: Path) -> list[Path]:
    """Photos at any depth, without hidden files such as macOS's `._name.jpg`."""
    photos, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in visited  # a link may lead in a circle
        visited.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        paths = (Path(parent, name) for name in files if is_new and not name.startswith("."))
        photos += [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES]
    return sorted(photos)


class Inspection(NamedTuple):
    fingerprint: str  # of the file's bytes
    perceptual_hash: str


def inspect_photos(paths: Sequence[Path]) -> list[str | BadPhotoError]:
    """For each photo, a fingerprint of its bytes or what is wrong with it."""
    return [f if isinstance(f, BadPhotoError) else f.fingerprint for f in inspections(paths)]


def inspections(paths: Sequence[Path]) -> list[Inspection | BadPhotoError]:
    """Decode each photo, since only that finds a truncated JPEG. Cached until the file changes."""

    def identity(path: Path) -> str:
        try:
            stat = path.stat()
        except (OSError, ValueError):
            return json.dumps([str(path.absolute())])
        return json.dumps([str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])

    def inspect(identity: str) -> Inspection | str:
        path = Path(json.loads(identity)[0])
        try:
            photo = load_photo(path, at_least=hashing.SIDE)
        except BadPhotoError as error:
            return error.reason
        return Inspection(file_fingerprint(path), hashing.perceptual_hash(photo))

    identities = [identity(path) for path in paths]
    key = [MAX_MEGAPIXELS, _FORMATS, Image.__version__, hashing.SIDE, hashing.FREQUENCIES]
    findings = cached_each("photo-checks", key, identities, inspect, os.cpu_count() or 1)
    return [
        BadPhotoError(path, finding) if isinstance(finding, str) else Inspection(*finding)
        for path, finding in zip(paths, findings, strict=True)
    ]
