"""A run's learning curves, from its history.csv."""

import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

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


def draw_curves(history: Path) -> Image.Image:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    rows = list(csv.DictReader(history.read_text(encoding="utf-8").splitlines()))
    panels = {title: names for title, names in PANELS.items() if rows[0].keys() & set(names)}
    figure = Figure(figsize=(11, 2.9), dpi=130, layout="constrained")
    for number, (title, columns) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), number)
        for column in columns:
            if points := [(float(r["epoch"]), float(r[column])) for r in rows if r.get(column)]:
                axes.plot(*zip(*points, strict=True), marker=".", label=column)
                axes.legend(frameon=False)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    return figure_image(figure)


def figure_image(figure: "Figure") -> Image.Image:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return Image.open(file)
