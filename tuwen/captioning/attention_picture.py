"""A caption's explanation as one picture: the photo, then where the model looked for each word."""

import math
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance
from torch import Tensor

from tuwen.captioning.pipeline import Explanation
from tuwen.errors import require
from tuwen.reports.fonts import picture_font, wrapped
from tuwen.storage.pictures import save_new_png
from tuwen.vision.photos import Photo, load_thumbnail

TILE, GAP, LINE, COLUMNS = 176, 8, 26, 6
INK, FAINT, ACCENT = "#1c1e21", "#5f6670", "#d9730d"


def save_explanation(photo: Path, explanation: Explanation, folder: Path, model: str = "") -> Path:
    """Never over another file: two photos can share a name, and `folder` may hold them."""
    require(
        explanation.has_weights,
        "This model has no attention to draw. Drop --explain, or use a model of the "
        "dual-attention or Transformer experiments, such as en or zh_flickr8k. A model that "
        "learned from sentences, as zh did, has none, and ready-made regions need their boxes.",
    )
    name = Path(model.rstrip("/").removesuffix("/model")).name  # a path would not do in a paper
    return save_new_png(draw_explanation(photo, explanation, name), folder, photo.stem)


def draw_explanation(photo: Photo, explanation: Explanation, model: str = "") -> Image.Image:
    tiles = attention_tiles(photo, explanation, TILE)
    image, words, sentinel = tiles[0], explanation.caption.words, explanation.sentinel
    width = GAP + COLUMNS * (TILE + GAP)
    heading = list(_heading(explanation, model, width - 2 * GAP))
    top, row_height = 2 * GAP + LINE * len(heading), image.height + LINE + 2 * GAP
    sheet = Image.new("RGB", (width, top + row_height * math.ceil(len(tiles) / COLUMNS)), "white")
    canvas = ImageDraw.Draw(sheet)
    for number, (line, size, colour) in enumerate(heading):
        canvas.text((GAP, GAP + number * LINE), line, colour, picture_font(size))

    for number, (tile, word) in enumerate(zip(tiles, ["", *words], strict=True)):
        x, y = GAP + number % COLUMNS * (TILE + GAP), top + number // COLUMNS * row_height
        sheet.paste(tile, (x, y))
        bottom = y + tile.height
        canvas.text((x, bottom + 5), word, INK, picture_font(17))
        if sentinel and number:
            weight = sentinel[number - 1]
            canvas.rectangle((x, bottom + 1, x + weight * TILE, bottom + 5), ACCENT)
            canvas.text((x + TILE, bottom + 8), f"{weight:.2f}", ACCENT, picture_font(14), "ra")
    return sheet


def attention_tiles(photo: Photo, explanation: Explanation, size: int) -> list[Image.Image]:
    """The photo, and a copy for each word, lit where the model looked."""
    image, attention = load_thumbnail(photo, size), explanation.attention
    steps = range(len(explanation.caption.words))
    return [image] + [
        image if attention is None else _spotlight(image, attention[n]) for n in steps
    ]


def _spotlight(image: Image.Image, weights: Tensor) -> Image.Image:
    """The backbone saw the whole photo squashed to a square, so its grid stretches back over it."""
    side = math.isqrt(len(weights))
    levels = (255 * weights / weights.max().clamp(min=1e-12)).byte().view(side, side)
    mask = Image.fromarray(levels.numpy()).resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(image, ImageEnhance.Brightness(image).enhance(0.15), mask)


def _heading(explanation: Explanation, model: str, width: int) -> Iterator[tuple[str, int, str]]:
    paragraphs = [(model, 15, FAINT)] if model else []
    paragraphs.append((explanation.caption.text, 20, INK))
    if explanation.labels is not None:
        paragraphs.append(
            (f"Predicted labels: {'  '.join(explanation.labels) or 'none'}", 15, FAINT)
        )
    if explanation.sentinel:
        paragraphs.append(("Sentinel: the weight on memory rather than a region", 15, ACCENT))
    for text, size, colour in paragraphs:
        yield from ((line, size, colour) for line in wrapped(text, size, width))
