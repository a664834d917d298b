"""Tables of runs as one page, with a plot of every seed."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.request import pathname2url

from matplotlib.figure import Figure
from PIL import Image

from tuwen.metrics.titles import TITLES
from tuwen.reports.curves import PANEL_DPI, PANEL_WIDTH, figure_image
from tuwen.reports.rendering import data_url, render_page
from tuwen.reports.tables.layout import Layout
from tuwen.reports.tables.summary import Row, Table


def as_html(tables: Sequence[Table], layout: Layout, folder: Path = Path()) -> str:
    """Links to the runs' reports are relative to `folder`, where the page will be saved."""
    shown = [
        {
            "sheet": layout.sheet(table),
            "reports": [_reports(row, folder) for row in table.rows],
            "plots": {key: data_url(_plot(table, key), "png") for key in table.scores},
        }
        for table in tables
    ]
    return render_page("tables.html", title=layout.caption or "Results", tables=shown)


def _reports(row: Row, folder: Path) -> dict[int, str]:
    pages = {run.seed: run.folder / "report.html" for run in row.finished}
    return {
        seed: pathname2url(os.path.relpath(page, folder))
        for seed, page in pages.items()
        if page.exists()
    }


def _plot(table: Table, key: str) -> Image.Image:
    """Rows are labelled by number, since their settings may be long."""
    count = len(table.rows)
    figure = Figure(figsize=(PANEL_WIDTH, 1 + 0.22 * count), dpi=PANEL_DPI, layout="constrained")
    axes = figure.subplots()
    for number, row in enumerate(table.rows, start=1):
        if spread := row.figures.get(key):
            axes.errorbar(spread.mean, number, xerr=spread.deviation, fmt="|", color="C0")
            axes.plot(spread.values, [number] * len(spread.values), ".", color="C1")
    axes.set(title=TITLES.get(key, key), ylabel="row", yticks=range(1, count + 1))
    axes.set_ylim(count + 0.5, 0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure_image(figure)
