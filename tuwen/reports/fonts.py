"""Noto Sans CJK, for pictures and pages, so that Chinese shows on a machine with no such font."""

import base64
import functools
import io
import logging
from collections.abc import Iterator
from importlib.resources import files

from PIL import ImageFont

FONT_FILE = str(files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc")
SIMPLIFIED_CHINESE = 2  # its place in the collection


@functools.cache
def picture_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_FILE, size, index=SIMPLIFIED_CHINESE)


def wrapped(text: str, size: int, width: int) -> Iterator[str]:
    """Lines that fit, broken at spaces where there are any."""
    line = ""
    for character in " ".join(text.split("\n")):
        if picture_font(size).getlength(line + character) > width:
            head, space, tail = line.rpartition(" ")
            yield head if space else line
            line = tail if space else ""
        line += character
    yield line


def web_font(text: str) -> str | None:
    """A data URL of a font with just the CJK characters of `text`, if it has any."""
    characters = {ord(character) for character in text if character >= "\u2e80"}
    if not characters:
        return None
    from fontTools import subset, ttLib

    logging.getLogger("fontTools").setLevel(logging.ERROR)
    subsetter = subset.Subsetter(subset.Options(layout_features=[], hinting=False))
    subsetter.populate(unicodes=characters)
    file = io.BytesIO()
    with ttLib.TTFont(FONT_FILE, fontNumber=SIMPLIFIED_CHINESE) as font:
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(file)
    return f"data:font/woff;base64,{base64.b64encode(file.getvalue()).decode()}"
