"""The learning curves of several rows together, each with a band over its seeds."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tuwen.errors import require, require_choice
from tuwen.metrics.titles import TITLES
from tuwen.reports.figures.style import Page, add_legend, line_style, panels, styled
from tuwen.reports.tables.summary import MAIN_SCORES, Row, Table
from tuwen.reports.wording import Language

MARKERS_ON_A_LINE = 10


@styled()
def plot_curves(tables: Sequence[Table], page: Page, columns: Sequence[str] = ()) -> Figure:
    """A panel for each protocol and each of the `columns` of history.csv."""
    runs = [run for table in tables for row in table.rows for run in row.finished]
    known = list(dict.fromkeys(name for run in runs for epoch in run.history for name in epoch))
    require(known, "None of these runs has a history.csv. An evaluation has no curves.")
    for column in columns:
        require_choice("--y", column, known)
    usual = [f"val/{key}" for key in (*MAIN_SCORES, "loss") if f"val/{key}" in known]
    shown = list(product(tables, columns or usual[:1] or known[-1:]))

    figure, all_axes = panels(page, [table.scope for table, _ in shown])
    titles = list(dict.fromkeys(title for table in tables for title in table.titles()))
    legend: dict[str, Artist] = {}
    for axes, (table, column) in zip(all_axes, shown, strict=True):
        for title, row in zip(table.titles(), table.rows, strict=True):
            if line := _draw_row(axes, row, column, line_style(titles.index(title))):
                legend[title] = line
        label = _axis_label(column, page.language)
        axes.set(xlabel=page.language.say("Epoch"), ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if len(titles) > 1 and legend:
        add_legend(figure, legend)
    return figure


def _draw_row(axes: Axes, row: Row, column: str, style: dict[str, Any]) -> Artist | None:
    """The mean ends with the first seed to stop, since a mean of the survivors would mislead."""
    curves = [{e["epoch"]: e[column] for e in run.history if column in e} for run in row.finished]
    epochs = sorted(set.intersection(*map(set, curves))) if curves else []
    if not epochs:
        return None
    values, colour = np.array([[curve[e] for e in epochs] for curve in curves]), style["color"]
    mean = values.mean(0)
    if len(curves) > 1:
        spread = values.std(0, ddof=1)
        axes.fill_between(epochs, mean - spread, mean + spread, color=colour, alpha=0.18, lw=0)
    for curve in curves:
        if len(later := [point for point in curve.items() if point[0] >= epochs[-1]]) > 1:
            axes.plot(*zip(*later, strict=True), color=colour, alpha=0.6, lw=0.5)
    return axes.plot(epochs, mean, markevery=max(1, len(epochs) // MARKERS_ON_A_LINE), **style)[0]


def _axis_label(column: str, language: Language) -> str:
    split, _, key = column.rpartition("/")
    name = language.say((TITLES | {"accuracy": "accuracy (%)"}).get(key, key.replace("_", " ")))
    pattern = {"train": "Training {}", "val": "Validation {}"}.get(split)
    return language.say(pattern, name) if pattern else column
