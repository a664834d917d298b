"""Tables of runs as one page, with a plot of every seed."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.request import pathname2url

from matplotlib.figure import Figure
from PIL import Image

from tuwen.metrics.titles import TITLES
from tuwen.reports.curves import figure_image
from tuwen.reports.rendering import data_url, render_page
from tuwen.reports.tables.formats import caption, cells
from tuwen.reports.tables.summary import Table


def as_html(tables: Sequence[Table], folder: Path = Path()) -> str:
    """Links to the runs' reports are relative to `folder`, where the page will be saved."""
    return render_page("tables.html", title="Results", tables=[_context(t, folder) for t in tables])


def _context(table: Table, folder: Path) -> dict[str, object]:
    (header, *lines), settings = cells(table), len(table.rows[0].settings)
    keys = [""] * (settings + 1) + [*table.scores, "", ""]  # for each cell
    rows = [
        {
            "cells": [
                (text, table.is_best(row, key)) for text, key in zip(line, keys, strict=True)
            ],
            "reports": {
                seed: pathname2url(os.path.relpath(run / "report.html", folder))
                for seed, run in row.folders.items()
                if (run / "report.html").exists()
            },
        }
        for row, line in zip(table.rows, lines, strict=True)
    ]
    plot = table.scores and data_url(_plot(table), "png")
    return {"header": header, "rows": rows, "caption": caption(table), "plot": plot}


def _plot(table: Table) -> Image.Image:
    """Rows are labelled by number, since their settings may be long."""
    figure = Figure(figsize=(11, 1 + 0.3 * len(table.rows)), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(table.scores), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, table.scores, strict=True):
        for number, row in enumerate(table.rows, start=1):
            if spread := row.figures.get(key):
                axes.errorbar(spread.mean, number, xerr=spread.deviation, fmt="|", color="C0")
                axes.plot(spread.values, [number] * row.seeds, ".", color="C1")
        axes.set(title=TITLES.get(key, key), ylim=(len(table.rows) + 0.5, 0.5))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="row", yticks=range(1, len(table.rows) + 1))
    return figure_image(figure)
