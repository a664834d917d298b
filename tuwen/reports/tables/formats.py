"""Tables as text, Markdown, LaTeX and CSV. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence

from tqdm.utils import disp_len

from tuwen.metrics.titles import TITLES, figure_style
from tuwen.reports.tables.summary import Gain, Row, Spread, Table
from tuwen.storage.files import spreadsheet_text

LATEX = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line's \\, these would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def cells(table: Table) -> list[list[str]]:
    """The header, and then each row."""
    figures = [*table.scores, "parameters", "minutes"]
    header = [*table.rows[0].settings, "seeds", *(TITLES.get(key, key) for key in figures)]
    return [header] + [
        [*(_one_line(value) for value in row.settings.values()), _seeds(row)]
        + [_figure(key, row.figures.get(key), row.gains.get(key)) for key in figures]
        for row in table.rows
    ]


def caption(table: Table) -> str:
    gains = f" (the difference from row {table.baseline}, and its 95% interval)"
    about = f"Mean ± standard deviation over seeds{gains * bool(table.baseline)}."
    refused = (
        f"Row {number} was refused before training: {_one_line(row.failure)}"
        for number, row in enumerate(table.rows, start=1)
        if row.failure
    )
    return " ".join([about, *refused, _protocol(table)])


def _protocol(table: Table) -> str:
    return _one_line("; ".join(f"{key}: {value}" for key, value in table.protocol.items()) + ".")


def as_text(tables: Sequence[Table]) -> str:
    return "\n".join(f"{aligned(cells(table))}\n\n{caption(table)}\n" for table in tables)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(disp_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def as_markdown(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:  # inside a word, an underscore means nothing
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    def one(table: Table) -> str:
        rows = [list(map(escape, row)) for row in cells(table)]
        return f"{markdown_rows(rows, len(table.rows[0].settings))}\n\n{escape(caption(table))}\n"

    return "\n".join(map(one, tables))


def markdown_rows(rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left, and the figures after them to the right."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|" + "---|" * labels + "--:|" * (len(rows[0]) - labels), *body])


def as_latex(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def one(table: Table) -> str:
        header, *rows = (rf"{' & '.join(map(escape, row))} \\" for row in cells(table))
        start = [f"% {caption(table)}", rf"\begin{{tabular}}{{{_alignment(table)}}}", r"\toprule"]
        return "\n".join([*start, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    return "\n".join(map(one, tables))


def as_csv(tables: Sequence[Table]) -> str:
    """One sheet, with unrounded numbers, and a column that tells the protocols apart."""
    lines = [_csv_line(table, row) for table in tables for row in table.rows]
    columns = dict.fromkeys(key for line in lines for key in line if key != "protocol")
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, [*columns, "protocol"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return sheet.getvalue()


def _csv_line(table: Table, row: Row) -> dict[str, object]:
    line: dict[str, object] = {
        spreadsheet_text(key): spreadsheet_text(value) for key, value in row.settings.items()
    }
    line |= {"seeds": row.seeds, "seeds_started": row.started}
    line |= {"failure": spreadsheet_text(row.failure)} if row.failure else {}
    for key in (key for key in [*table.scores, "parameters", "minutes"] if key in row.figures):
        line[key] = row.figures[key].mean
        if key in table.scores:
            line[f"{key}_deviation"] = row.figures[key].deviation
        if gain := row.gains.get(key):
            line |= {f"{key}_{part}": value for part, value in gain._asdict().items()}
    return line | {"protocol": _protocol(table)}


def _alignment(table: Table) -> str:
    return "l" * len(table.rows[0].settings) + "r" * (len(table.scores) + 3)


def _seeds(row: Row) -> str:
    if row.failure and not row.seeds:
        return "refused"
    return str(row.seeds) if row.seeds == row.started else f"{row.seeds} of {row.started} seeds"


def _figure(key: str, spread: Spread | None, gain: Gain | None) -> str:
    if spread is None:
        return "-"
    if key in ("parameters", "minutes"):
        return format(spread.mean, ",.0f" if key == "parameters" else ".1f")
    style = figure_style(key)
    deviation = "" if spread.deviation is None else f" ± {spread.deviation:{style}}"
    gained = " ({}; {} to {})".format(*(f"{value:+{style}}" for value in gain)) if gain else ""
    return f"{spread.mean:{style}}{deviation}{gained}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
