"""Tables that are not text: spreadsheets and Parquet."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from tuwen.console import note
from tuwen.data.records import SPLIT_NAMES
from tuwen.data.tables import HEADER_WITHIN_LINES, Columns, Entry, by_name, no_header
from tuwen.errors import UserError, first_line, require, require_extra
from tuwen.vision.photos import PHOTO_SUFFIXES

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def workbook_entries(path: Path, wanted: Columns) -> Iterator[Entry]:
    """The rows of the one sheet with a known header, or of sheets named after splits."""
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: [[*map(_text, row)] for row in book.get_sheet_by_name(name).to_python(False)]
            for name in book.sheet_names
        }
    except (CalamineError, OSError) as error:
        raise UserError(f"{path} cannot be read as a workbook: {first_line(error)}") from None
    headers = {
        name: number
        for name, rows in sheets.items()
        for number, row in reversed(list(enumerate(rows[:HEADER_WITHIN_LINES])))
        if wanted.find(row, f"{path}, sheet {name}")
    }
    if not headers:
        first = next((row for rows in sheets.values() for row in rows if any(row)), [])
        raise no_header(path, wanted, ",".join(first))
    are_splits = all(name.strip().lower() in SPLIT_NAMES for name in headers)
    require(
        len(headers) == 1 or are_splits,
        f"{path} has captions in several sheets: {', '.join(headers)}. Keep one, or name them "
        "train, val and test.",
    )
    if unread := [name for name in sheets if name not in headers and any(map(any, sheets[name]))]:
        for name in unread:
            cells = (cell.lower() for row in sheets[name] for cell in row)
            require(
                not any(cell.endswith(tuple(PHOTO_SUFFIXES)) for cell in cells),
                f"{path}, sheet {name} names photos, but has no header. Move its rows under the "
                "header of the captions, or remove the sheet.",
            )
        note(f"Sheets of {path} that name no photo file are not read: {', '.join(unread)}.")
    for name, start in headers.items():
        header = sheets[name][start]
        width = max(n for n, title in enumerate(header, start=1) if title)
        name_is_split = len(headers) > 1 and "split" not in wanted.find(header, path)
        split = {"split": name} if name_is_split else {}
        for number, row in enumerate(sheets[name][start + 1 :], start=start + 2):
            place = f"{path}, sheet {name}, row {number}"
            require(not any(row[width:]), f"{place} has a cell with no header. Name its column.")
            if any(row) and row != header:
                yield Entry(place, by_name(header, row) | split)


def parquet_entries(path: Path) -> Iterator[Entry]:
    require_extra("parquet", "pyarrow")
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(path).iter_batches(256)
        for number, row in enumerate((r for batch in batches for r in batch.to_pylist()), start=1):
            yield Entry(f"{path}, row {number}", row)
    except (ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {first_line(error)}") from None


def _text(cell: object) -> str:
    """A spreadsheet stores every number as a float, so 42.0 becomes "42"."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
