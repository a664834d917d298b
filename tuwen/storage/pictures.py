"""PNG files that keep a picture's `info`."""

import io
from itertools import count
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo


def save_new_png(picture: Image.Image, folder: Path, stem: str) -> Path:
    """Never over another file: a name that is taken gets a number."""
    metadata, content = PngInfo(), io.BytesIO()
    for key, value in picture.info.items():
        metadata.add_itxt(str(key), str(value))
    picture.save(content, "png", pnginfo=metadata)
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = folder / (f"{stem}-{number}.png" if number > 1 else f"{stem}.png")
        try:
            with path.open("xb") as file:
                file.write(content.getvalue())
            break
        except FileExistsError:
            continue
    return path
