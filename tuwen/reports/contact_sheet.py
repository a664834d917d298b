"""Many pictures in one, each above its text."""

import math
from collections.abc import Sequence
from itertools import islice

from PIL import Image, ImageDraw

from tuwen.reports.fonts import picture_font, wrapped

MIN_TILE, GAP, FONT_SIZE, LINE, MAX_LINES = 128, 6, 11, 14, 5


def contact_sheet(
    pictures: Sequence[Image.Image], texts: Sequence[str], columns: int = 8
) -> Image.Image:
    tile, columns = max(MIN_TILE, pictures[0].width), min(columns, len(pictures))
    labels = [_label(text, tile) for text in texts]
    width, height = tile + GAP, tile + LINE * max(map(len, labels)) + 2 * GAP
    size = (GAP + columns * width, GAP + math.ceil(len(pictures) / columns) * height)
    sheet = Image.new("RGB", size, "white")
    canvas = ImageDraw.Draw(sheet)
    for number, (picture, lines) in enumerate(zip(pictures, labels, strict=True)):
        x, y = GAP + number % columns * width, GAP + number // columns * height
        sheet.paste(picture.resize((tile, tile)), (x, y))
        for row, line in enumerate(lines):
            canvas.text((x, y + tile + row * LINE), line, "#1c1e21", picture_font(FONT_SIZE))
    return sheet


def _label(text: str, width: int) -> list[str]:
    lines = list(islice(wrapped(text, FONT_SIZE, width), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 1 :] = [f"{lines[MAX_LINES - 1][:-2]}…"]
    return lines
