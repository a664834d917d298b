"""Drawn pictures as PNG files, which say how to draw them again."""

import io
import re
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tuwen.errors import require
from tuwen.files import read_lines

NAME_CHARACTERS = 50  # of up to four bytes each, under the usual limit of 255 bytes


def read_prompts(path: Path, encoding: str = "utf-8") -> list[str]:
    prompts = [" ".join(line.split()) for _, line in read_lines(path, encoding)]
    require(prompts, f"{path} holds no prompts. Write one on each line.")
    return prompts


def save_picture(picture: Image.Image, folder: Path) -> Path:
    """Named by the prompt's letters and digits alone, so that no prompt can leave the folder."""
    info = picture.info
    words = "-".join(re.findall(r"[^\W_]+", info["prompt"].lower()))[:NAME_CHARACTERS]
    step = f"-at{1000 * float(info['share']):04.0f}" if "share" in info else ""
    return save_new_png(picture, folder, f"{words or 'picture'}-seed{info['seed']}{step}")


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


def picture_line(picture: Image.Image, path: Path) -> dict[str, Any]:
    return {"image": str(path), **{str(key): value for key, value in picture.info.items()}}
