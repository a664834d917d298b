"""Tables in a workbook: a sheet for each as it would be printed, and one of unrounded numbers."""

import io
from collections.abc import Sequence

from tqdm.utils import disp_len
from xlsxwriter import Workbook

from tuwen.reports.tables.formats import numbers
from tuwen.reports.tables.layout import Layout, Sheet
from tuwen.reports.tables.summary import Table

THICK, THIN = 2, 1
TEXT_STAYS_TEXT = {"strings_to_formulas": False, "strings_to_urls": False}


def as_excel(tables: Sequence[Table], layout: Layout) -> bytes:
    options = {"in_memory": True, "nan_inf_to_errors": True, **TEXT_STAYS_TEXT}
    with Workbook(file := io.BytesIO(), options) as book:
        for number, table in enumerate(tables, start=1):
            _add_sheet(book, f"table {number}", layout.sheet(table))
        page = book.add_worksheet("numbers")
        for row, line in enumerate(numbers(tables, layout)):
            for column, value in enumerate(line):  # `write` would run {=...} whatever the options
                (page.write_string if isinstance(value, str) else page.write)(row, column, value)
        page.autofit()
        page.freeze_panes(1, 0)
    return file.getvalue()


def _add_sheet(book: Workbook, name: str, sheet: Sheet) -> None:
    page, top, lines = book.add_worksheet(name), int(bool(sheet.caption)), sheet.lines
    page.hide_gridlines(2)
    page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    page.write_string(0, 0, sheet.caption, book.add_format({"bold": True}))
    for row, line in enumerate(lines):
        rules = {"top": THICK, "bottom": THIN} if row == 0 else {}
        rules |= {"bottom": THIN} if row == len(sheet.quoted) else {}
        rules |= {"bottom": THICK} if row == len(lines) - 1 else {}
        for column, cell in enumerate(line):
            style = {"bold": cell.is_best, "align": "left" if column < sheet.labels else "center"}
            page.write_string(top + row, column, str(cell), book.add_format(style | rules))
    for column, cells in enumerate(zip(*lines, strict=True)):
        page.set_column(column, column, 3 + max(disp_len(str(cell)) for cell in cells))
    for row, text in enumerate([sheet.notes, sheet.protocol], start=top + len(lines)):
        page.write_string(row, 0, text)
