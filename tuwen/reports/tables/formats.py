"""Tables as text, Markdown and CSV. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence

from tqdm.utils import disp_len

from tuwen.reports.tables.layout import Cell, Layout, Sheet, protocol_of
from tuwen.reports.tables.summary import Row, Table
from tuwen.storage.files import spreadsheet_text

Record = dict[str, str | float | None]


def as_text(tables: Sequence[Table], layout: Layout) -> str:
    def one(sheet: Sheet) -> str:
        lines = [list(map(str, line)) for line in sheet.lines]
        return _paragraphs(sheet.caption, aligned(lines), f"{sheet.notes}\n{sheet.protocol}")

    return "\n".join(one(layout.sheet(table, has_bold=False)) for table in tables)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(disp_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def as_markdown(tables: Sequence[Table], layout: Layout) -> str:
    def escape(text: str) -> str:  # inside a word, an underscore means nothing
        return re.sub(r"[\\`*\[\]<>|&~$]|^#|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    def cell(each: Cell) -> str:
        return (f"**{each.text}**" if each.is_best else escape(each.text)) + escape(each.mark)

    def one(sheet: Sheet) -> str:
        rows = markdown_rows([list(map(cell, line)) for line in sheet.lines], sheet.labels)
        return _paragraphs(escape(sheet.caption), rows, escape(f"{sheet.notes} {sheet.protocol}"))

    return "\n".join(one(layout.sheet(table)) for table in tables)


def markdown_rows(rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left, and the figures after them to the right."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|" + "---|" * labels + "--:|" * (len(rows[0]) - labels), *body])


def as_csv(tables: Sequence[Table], layout: Layout) -> str:
    sheet = io.StringIO()
    csv.writer(sheet, lineterminator="\n").writerows(
        [spreadsheet_text(value) if isinstance(value, str) else value for value in line]
        for line in numbers(tables, layout)
    )
    return sheet.getvalue()


def numbers(tables: Sequence[Table], layout: Layout) -> list[list[str | float | None]]:
    """A header and every row, unrounded, with a column that tells the protocols apart."""
    records = [_record(table, row, layout) for table in tables for row in table.rows]
    for name, source, figures in layout.published:
        record: Record = {"row": name} if "row" in records[0] else {}
        record |= {"name": name, "protocol": f"published {source}".strip()}
        for key, (_, value, deviation) in figures.items():
            record |= {key: value} | ({} if deviation is None else {f"{key}_deviation": deviation})
        records.append(record)
    columns = [*dict.fromkeys(k for each in records for k in each if k != "protocol"), "protocol"]
    return [[*columns], *([record.get(key) for key in columns] for record in records)]


def _record(table: Table, row: Row, layout: Layout) -> Record:
    record: Record = {"row": row.label} if row.label else {}
    record |= {key: row.setting(key) for key in table.settings}
    record |= {"seeds": len(row.finished), "seeds_started": len(row.runs)}
    if failure := next((run.failure for run in row.runs if run.failure), None):
        record["failure"] = failure
    for key in (key for key in layout.figures(table) if key in row.figures):
        record[key] = row.figures[key].mean
        if key in (*table.scores, "flops"):
            record[f"{key}_deviation"] = row.figures[key].deviation
        if gain := row.gains.get(key):
            parts = gain._asdict() | ({} if gain.is_tested else {"low": None, "high": None})
            record |= {f"{key}_{part}": value for part, value in parts.items()}
    return record | {"protocol": protocol_of(table)}


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts)) + "\n"
