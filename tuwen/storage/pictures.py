"""PNG files that keep a picture's `info`, and appear only when they are whole."""

from itertools import chain, count
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tuwen.storage.files import publish_new, staging


def png_metadata(picture: Image.Image) -> PngInfo:
    metadata = PngInfo()
    for key, value in picture.info.items():
        metadata.add_itxt(str(key), str(value))
    return metadata


def save_new_png(picture: Image.Image, folder: Path, stem: str) -> Path:
    """Never over another file: a name that is taken gets a number."""
    with staging(first := folder / f"{stem}.png") as partial:
        picture.save(partial, "png", pnginfo=png_metadata(picture))
        paths = chain([first], (folder / f"{stem}-{number}.png" for number in count(2)))
        return next(path for path in paths if publish_new(partial, path))
