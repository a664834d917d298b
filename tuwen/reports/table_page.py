"""Tables of runs as one page, with a plot of every seed."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from PIL import Image

from tuwen.metrics.titles import TITLES
from tuwen.reports.curves import figure_image
from tuwen.reports.rendering import data_url, render_page
from tuwen.reports.tables.formats import caption, cells
from tuwen.reports.tables.summary import Table


def as_html(tables: Sequence[Table]) -> str:
    shown = [
        (cells(table), caption(table), table.scores and data_url(_plot(table), "png"))
        for table in tables
    ]
    return render_page("tables.html", title="Results", tables=shown)


def _plot(table: Table) -> Image.Image:
    """Rows go by their numbers in the table, since their settings may be long."""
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
