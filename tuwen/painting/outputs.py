"""Drawn pictures as PNG files, which say how to draw them again."""

import re
from pathlib import Path
from typing import Any

from PIL import Image

from tuwen.errors import require
from tuwen.storage.files import read_lines
from tuwen.storage.pictures import save_new_png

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
    seed = f"-seed{info['seed']}" if "seed" in info else ""  # another system's may have none
    return save_new_png(picture, folder, f"{words or 'picture'}{seed}{step}")


def picture_line(picture: Image.Image, path: Path) -> dict[str, Any]:
    return {"image": str(path), **{str(key): value for key, value in picture.info.items()}}
