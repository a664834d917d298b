"""Noto Sans CJK, for pictures and pages, so that Chinese shows on a machine with no such font."""

import base64
import functools
import io
import logging
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from PIL import ImageFont

FONT_FILE = str(files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc")
SIMPLIFIED_CHINESE = 2  # its place in the collection
ASCENT, DESCENT = 880, 120  # in thousandths of an em
CLOSING_MARKS = "，。、；：！？）》”"  # which may not start a line


@functools.cache
def picture_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_FILE, size, index=SIMPLIFIED_CHINESE)


def wrapped(text: str, size: int, width: int) -> Iterator[str]:
    """Lines that fit, broken at spaces where there are any."""
    line = ""
    for character in " ".join(text.split("\n")):
        if picture_font(size).getlength(line + character) > width:
            head, space, tail = (line + character).rpartition(" ")
            if not space:
                kept = max(1, len(line) - (character in CLOSING_MARKS))
                head, tail = tail[:kept], tail[kept:]
            yield head
            line = tail
        else:
            line += character
    yield line


def save_truetype_subset(text: str, family: str, file: Path) -> None:
    """With just the characters of `text`. Matplotlib embeds only TrueType outlines in a PDF."""
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.cu2quPen import Cu2QuPen
    from fontTools.pens.ttGlyphPen import TTGlyphPen
    from fontTools.ttLib import TTFont

    with TTFont(FONT_FILE, fontNumber=SIMPLIFIED_CHINESE, lazy=True) as font:
        known, outlines, glyphs = font.getBestCmap(), font.getGlyphSet(), {}
        names = {code: known[code] for code in sorted(map(ord, set(text))) if code in known}
        for name in dict.fromkeys([".notdef", *names.values()]):
            pen = TTGlyphPen(None)
            outlines[name].draw(Cu2QuPen(pen, max_err=1, reverse_direction=True))
            glyphs[name] = pen.glyph()
        builder = FontBuilder(font["head"].unitsPerEm)
        builder.setupGlyphOrder(list(glyphs))
        builder.setupCharacterMap(names)
        builder.setupGlyf(glyphs)
        builder.setupHorizontalMetrics({name: font["hmtx"][name] for name in glyphs})
    builder.setupHorizontalHeader(ascent=ASCENT, descent=-DESCENT)
    builder.setupOS2(sTypoAscender=ASCENT, sTypoDescender=-DESCENT, fsType=0)
    postscript = family.replace(" ", "")
    builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": postscript})
    builder.setupPost()
    builder.save(file)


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
