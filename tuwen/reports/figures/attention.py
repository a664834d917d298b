"""A photo, and then where a model looked for each word of its caption."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from PIL import Image

from tuwen.reports.figures.style import COLOURS, LINE, Canvas, Page, lines_of, styled

TILE, GAP, BAR = 0.75, 0.04, 0.035  # a tile's least width


@styled()
def plot_attention(
    page: Page,
    tiles: Sequence[Image.Image],
    words: Sequence[str],
    sentinel: Sequence[float] | None = None,
    labels: Sequence[str] | None = None,
) -> Figure:
    """The first of the `tiles` is the photo, and each of the others has a word."""
    canvas, say = Canvas(page.width), page.language.say
    columns = max(1, min(len(tiles), int(page.width / TILE)))
    side = (page.width + GAP) / columns - GAP
    texts = [lines_of(word, side) for word in ["", *words]]
    height = side * tiles[0].height / max(tiles[0].size) + BAR * bool(sentinel)
    row_height = height + LINE * max(map(len, texts)) + GAP
    for number, (tile, lines) in enumerate(zip(tiles, texts, strict=True)):
        x, y = number % columns * (side + GAP), number // columns * row_height
        canvas.picture(tile, x, y, side)
        canvas.text(lines, x + side / 2, y + height, ha="center")
        if sentinel and number:
            length = side * sentinel[number - 1]
            canvas.axes.barh(y + height - BAR / 2, length, BAR, left=x, color=COLOURS[1])

    y = math.ceil(len(tiles) / columns) * row_height
    if labels:
        y += canvas.text(lines_of(say("Predicted labels: {}", ", ".join(labels)), page.width), 0, y)
    if sentinel:
        key = say("Bars: the weight on memory rather than a region")
        y += canvas.text(lines_of(key, page.width), 0, y, color=COLOURS[1])
    return canvas.finished(y)
