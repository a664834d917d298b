"""What all figures share: a journal's sizes, a font with Chinese, and saving."""

import io
import math
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from PIL import Image

from tuwen.reports.fonts import picture_font, save_truetype_subset, wrapped
from tuwen.reports.tables.layout import one_line
from tuwen.reports.wording import Language

FAMILY, FONT_SIZE, DPI = "Noto Sans CJK Subset", 8, 300
LINE = 1.35 * FONT_SIZE / 72  # like every length here, in inches
PANEL_WIDTH, PANEL_HEIGHT = 2.1, 2.1  # the first is a minimum
LEGEND_KEY = 0.5  # the width of a legend's sample line, with its gaps
MEASURING_SIZE = 100  # in pixels
# Okabe and Ito's colours, for the colour-blind. Markers and dashes tell lines apart in grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS, DASHES = "os^Dv<>P", ("-", "--", "-.", ":")
SETTINGS: Any = {
    "font.family": [FAMILY, "DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.parse_math": False,  # a user's $ stays a $
    "text.usetex": False,
    "axes.titlesize": FONT_SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": DPI,
    "savefig.bbox": "standard",
}


def styled() -> Any:
    """A decorator, for a function that makes or saves a figure."""
    return rc_context(SETTINGS)


class Page(NamedTuple):
    width: float = 8.5 / 2.54  # a column of a journal
    language: Language = Language.EN


def line_style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number % len(DASHES)],
    }


def text_width(text: str) -> float:
    return picture_font(MEASURING_SIZE).getlength(text) / MEASURING_SIZE * FONT_SIZE / 72


def lines_of(text: str, width: float) -> list[str]:
    pixels = int(width * 72 / FONT_SIZE * MEASURING_SIZE)
    return list(wrapped(one_line(text), MEASURING_SIZE, pixels))


def panels(
    page: Page, titles: Sequence[str], height: float = PANEL_HEIGHT
) -> tuple[Figure, list[Axes]]:
    most = max(1, int(page.width / PANEL_WIDTH))
    rows = math.ceil(len(titles) / most)
    columns = math.ceil(len(titles) / rows)
    headings = [lines_of(title, page.width / columns - 0.7) for title in titles]
    height += LINE * (max(map(len, headings)) - 1)
    figure = Figure(figsize=(page.width, rows * height), layout="constrained")
    return figure, [
        figure.add_subplot(rows, columns, number, title="\n".join(lines))
        for number, lines in enumerate(headings, start=1)
    ]


def add_legend(figure: Figure, entries: dict[str, Artist]) -> None:
    """Under the panels, where it hides no data. The figure grows by its height."""
    width, height = figure.get_size_inches()
    labels = [lines_of(label, width - LEGEND_KEY - 0.1) for label in entries]
    widest = max(text_width(line) for label in labels for line in label)
    columns = max(1, min(len(labels), int(width / (widest + LEGEND_KEY))))
    rows = math.ceil(len(labels) / columns)
    figure.set_figheight(height + 0.1 + rows * LINE * (0.25 + max(map(len, labels))))
    texts, handles = ["\n".join(label) for label in labels], list(entries.values())
    figure.legend(handles, texts, loc="outside lower center", ncols=columns, columnspacing=1.2)


class Canvas:
    """Pictures and text at given distances from the top left. It is as tall as they need."""

    def __init__(self, width: float) -> None:
        self.figure = Figure(figsize=(width, 1))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width))
        self.axes.set_axis_off()

    def picture(self, picture: Image.Image, x: float, y: float, side: float) -> float:
        """Centred at the top of a square. Returns its height."""
        width, height = (side * length / max(picture.size) for length in picture.size)
        left = x + (side - width) / 2
        extent = (left, left + width, y + height, y)
        self.axes.imshow(picture, extent=extent, aspect="auto", interpolation="none")
        return height

    def text(self, lines: Sequence[str], x: float, y: float, **style: Any) -> float:
        """Returns its height."""
        for number, line in enumerate(lines):
            self.axes.text(x, y + (number + 0.75) * LINE, line, **style)
        return len(lines) * LINE

    def finished(self, height: float) -> Figure:
        self.axes.set(xlim=(0, self.figure.get_figwidth()), ylim=(height, 0))
        self.figure.set_figheight(height)
        return self.figure


@styled()
def rendered(figure: Figure, format: str) -> bytes:
    texts = [text.get_text() for text in figure.findobj(Text)]
    with _font_for("".join([string.printable, "−", *texts])):
        figure.savefig(file := io.BytesIO(), format=format)
    return file.getvalue()


@contextmanager
def _font_for(text: str) -> Iterator[None]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        save_truetype_subset(text, FAMILY, file := Path(folder, "subset.ttf"))
        fontManager.addfont(file)
        try:
            yield
        finally:
            fontManager.ttflist[:] = [font for font in fontManager.ttflist if font.name != FAMILY]
