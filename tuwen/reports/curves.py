"""A run's learning curves, from its history.csv."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from tuwen.reports.tables.runs import read_history

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = {
    "Loss": ["train/loss", "val/loss"],
    "Token accuracy (%)": ["train/accuracy", "val/accuracy"],
    "Reward of the samples": ["train/reward"],
    "Validation scores": ["val/cider", "val/bleu4"],
    "Adversarial losses": ["train/generator_loss", "train/discriminator_loss"],
    "Regularisers": ["train/penalty", "train/kl"],
    "Fréchet distance": ["val/fid", "val/fd_dinov2", "val/fd_tiny"],
}
PANEL_WIDTH, PANEL_DPI = 3.6, 150  # in inches: its labels can be read at a phone's width


def draw_curves(history: Path) -> dict[str, Image.Image]:
    """A picture for each panel, so that a narrow page can stack them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    rows, pictures = read_history(history), {}
    for title, names in PANELS.items():
        curves = {
            name: [(row["epoch"], row[name]) for row in rows if name in row] for name in names
        }
        if not any(curves.values()):
            continue
        figure = Figure(figsize=(PANEL_WIDTH, 2.7), dpi=PANEL_DPI, layout="constrained")
        axes = figure.subplots()
        for name, points in curves.items():
            if points:
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
        axes.legend(frameon=False)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        pictures[title] = figure_image(figure)
    return pictures


def figure_image(figure: "Figure") -> Image.Image:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return Image.open(file)
