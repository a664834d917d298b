"""Whether rows differ from one of them by more than their seeds explain (Welch 1947)."""

import warnings
from dataclasses import replace

from scipy.stats import ttest_ind

from tuwen.errors import require
from tuwen.reports.tables.summary import Gain, Row, Spread, Table


def against(table: Table, number: int) -> Table:
    """Add each row's difference from row `number`, counting from 1."""
    require(
        1 <= number <= len(table.rows),
        f"--baseline must be a row's number, from 1 to {len(table.rows)}, not {number}.",
    )
    baseline = table.rows[number - 1]
    require(
        baseline.seeds > 1, f"An interval needs two finished seeds, and row {number} has fewer."
    )

    def compared(row: Row) -> Row:
        if row is baseline or row.seeds < 2:
            return row
        shared = (key for key in table.scores if key in row.figures and key in baseline.figures)
        gains = {key: gain_over(row.figures[key], baseline.figures[key]) for key in shared}
        return replace(row, gains=gains)

    return replace(table, rows=list(map(compared, table.rows)), baseline=number)


def gain_over(spread: Spread, baseline: Spread) -> Gain:
    difference = spread.mean - baseline.mean
    if not (spread.deviation or baseline.deviation):
        return Gain(difference, difference, difference)
    with warnings.catch_warnings(action="ignore"):  # scipy warns if one side has no variance
        interval = ttest_ind(spread.values, baseline.values, equal_var=False).confidence_interval()
    return Gain(difference, float(interval.low), float(interval.high))
