"""Scores against a swept setting, or row by row, with their deviation over the seeds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tuwen.errors import require, require_choice
from tuwen.reports.figures import style
from tuwen.reports.figures.style import Page, add_legend, line_style, panels, styled
from tuwen.reports.tables.summary import Row, Table
from tuwen.reports.wording import in_shown_units

LOGARITHMIC_FROM = 50  # the ratio of the largest value to the smallest, as of learning rates
MAX_TICKS, BAR = 10, "#7fb2d6"

Panel = tuple[Table, str]  # with the key of its score


@styled()
def plot_scores(
    tables: Sequence[Table],
    page: Page,
    keys: Sequence[str] = (),
    against: str | None = None,
    label: str | None = None,
) -> Figure:
    """Without `against`, it is the one number that was swept. If there is none, rows are bars."""
    shown = [(t, key) for t in tables for key in keys or t.main_score if key in t.scores]
    require(shown, "These runs have no scores to draw.")
    if against:
        require_choice("--against", against, dict.fromkeys(k for t in tables for k in t.settings))
    rows = [row for table in tables for row in table.rows]
    swept = {key for table in tables for key in table.telling_settings()}
    numeric = [key for key in swept if _numbers([row.setting(key) for row in rows])]
    if against := against or (numeric[0] if len(numeric) == 1 else None):
        return _lines(shown, page, against, label or against)
    require(not label, "--label names the setting of --against. Add that.")
    return _bars(shown, page)


def _lines(shown: Sequence[Panel], page: Page, setting: str, label: str) -> Figure:
    figure, all_axes = panels(page, [table.scope for table, _ in shown])
    titles = list(dict.fromkeys(title for table, _ in shown for title in table.titles(setting)))
    legend: dict[str, Artist] = {}
    for axes, (table, key) in zip(all_axes, shown, strict=True):
        having = (row for row in table.rows if setting in row.runs[0].settings)
        values = list(dict.fromkeys(row.setting(setting) for row in having))
        places, lines = _set_ticks(axes, values), defaultdict(list)
        for title, row in zip(table.titles(setting), table.rows, strict=True):
            if key in row.figures and setting in row.runs[0].settings:
                lines[title].append((places[row.setting(setting)], *_point(row, key)))
            elif key in row.figures:
                legend[title] = _reference_line(axes, *_point(row, key), titles.index(title))
        for title, points in lines.items():
            looks = line_style(titles.index(title))
            looks |= {} if _numbers(values) else {"linestyle": ""}  # nothing lies between choices
            x, y, errors = zip(*sorted(points), strict=True)
            spread = errors if any(errors) else None
            legend[title] = axes.errorbar(x, y, spread, capsize=2, elinewidth=0.7, **looks)[0]
        axes.set(xlabel=label, ylabel=page.language.title_of(key))
    if len(titles) > 1 and legend:
        add_legend(figure, legend)
    return figure


def _reference_line(axes: Axes, mean: float, deviation: float, number: int) -> Artist:
    """For a row that lacks the setting, such as a baseline."""
    looks = line_style(number)
    del looks["marker"]
    axes.axhspan(mean - deviation, mean + deviation, color=looks["color"], alpha=0.18, lw=0)
    axes.use_sticky_edges = False
    return axes.axhline(mean, **looks)


def _set_ticks(axes: Axes, values: Sequence[str]) -> dict[str, float]:
    """Returns each value's place on the axis."""
    if not values:
        axes.set_xticks([])
        return {}
    if not (numbers := _numbers(values)):
        room = 0.8 * style.PANEL_WIDTH / len(values)
        is_crowded = max(map(style.text_width, values)) > room
        axes.set_xticks(range(len(values)), values, rotation=90 * is_crowded)
        axes.set_xlim(-0.5, len(values) - 0.5)
        return {value: place for place, value in enumerate(values)}
    if min(numbers) > 0 and max(numbers) / min(numbers) >= LOGARITHMIC_FROM:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")
    if len(numbers) <= MAX_TICKS:
        axes.set_xticks(numbers, [f"{number:g}" for number in numbers])
    return dict(zip(values, numbers, strict=True))


def _bars(shown: Sequence[Panel], page: Page) -> Figure:
    """Lying down, so that long names fit."""
    labels = [[style.lines_of(title, 1.4) for title in table.titles()] for table, _ in shown]
    tallest = max(len(each) * (0.6 + max(map(len, each))) for each in labels)
    figure, all_axes = panels(page, [t.scope for t, _ in shown], 0.6 + tallest * style.LINE)
    for axes, (table, key), names in zip(all_axes, shown, labels, strict=True):
        means, errors = zip(*(_point(row, key) for row in table.rows), strict=True)
        looks = {"elinewidth": 0.7, "capsize": 2}
        spread = errors if any(errors) else None
        bars = axes.barh(range(len(means)), means, 0.65, xerr=spread, color=BAR, error_kw=looks)
        axes.bar_label(bars, [format(mean, table.style(key)) for mean in means], padding=3)
        axes.margins(x=0.3)  # room for those figures
        axes.set_yticks(range(len(names)), ["\n".join(name) for name in names])
        axes.set(xlabel=page.language.title_of(key))
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.locator_params("x", nbins=4)
        if key == "parameters":
            axes.xaxis.set_major_formatter(lambda count, _: f"{count / 1e6:g}M" if count else "0")
    return figure


def _point(row: Row, key: str) -> tuple[float, float]:
    """The mean, which is NaN and not drawn if the row has none, and the deviation."""
    mean, deviation, _ = row.figures.get(key) or (math.nan, None, None)
    return in_shown_units(key, mean), in_shown_units(key, deviation or 0)


def _numbers(values: Sequence[str]) -> list[float]:
    """Empty unless all are."""
    with suppress(ValueError):
        return [float(value) for value in values]
    return []
