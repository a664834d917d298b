"""Whether rows differ from one of them by more than their seeds explain (Welch 1947)."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from scipy.stats import ttest_ind

from tuwen.console import note
from tuwen.errors import UserError, listing, require
from tuwen.reports.tables.summary import Gain, Row, Spread, Table
from tuwen.reports.wording import COST_TITLES


class TooFewSeedsError(UserError):
    pass


def each_against(tables: Sequence[Table], choice: str) -> list[Table]:
    """A table that cannot have this baseline stays untested, unless none can."""
    results, errors = list(tables), dict[int, UserError]()
    for number, table in enumerate(tables):
        try:
            results[number] = against(table, choice)
        except UserError as error:
            errors[number] = error
    if len(errors) == len(tables):
        raise errors[0]
    for number, reason in errors.items():
        note(f"Table {number + 1} is not tested against {choice}. {reason}")
    return results


def against(table: Table, choice: str) -> Table:
    """Add each row's difference from the one with this name, or this number counting from 1."""
    found = [n for n, row in enumerate(table.rows) if row.label == choice.strip()]
    found = found or [n for n in range(len(table.rows)) if choice.strip() == str(n + 1)]
    rows = [f"{number}  {title}" for number, title in enumerate(table.titles(), start=1)]
    require(
        len(found) == 1,
        f"--baseline must be one row's name, or its number from 1 to {len(rows)}, not {choice}:\n"
        f"{listing(rows, 20)}",
    )
    baseline = table.rows[found[0]]
    if len(baseline.finished) < 2:
        raise TooFewSeedsError(f"An interval needs two finished seeds, and row {choice} has fewer.")
    keys = [key for key in table.scores if key in baseline.figures and key not in COST_TITLES]

    def compared(row: Row) -> Row:
        if row is baseline or len(row.finished) < 2:
            return row
        shared = (key for key in keys if key in row.figures)
        gains = {key: gain_over(row.figures[key], baseline.figures[key]) for key in shared}
        return replace(row, gains=gains)

    return replace(table, rows=list(map(compared, table.rows)), baseline=found[0])


def gain_over(spread: Spread, baseline: Spread) -> Gain:
    difference = spread.mean - baseline.mean
    if not (spread.deviation or baseline.deviation):
        return Gain(difference, difference, difference)
    with warnings.catch_warnings(action="ignore"):  # scipy warns if one side has no variance
        interval = ttest_ind(spread.values, baseline.values, equal_var=False).confidence_interval()
    return Gain(difference, float(interval.low), float(interval.high))
