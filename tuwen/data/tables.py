"""Reading CSV and TSV files, with any separator and with notes above the header."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, NoReturn

from tuwen.data.records import SPLIT_NAMES
from tuwen.errors import UserError, require
from tuwen.storage.files import Json, read_text

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50

OnError = Callable[[str], None]  # called for an unreadable row; if it returns, reading goes on


class Entry(NamedTuple):
    """A table's row, or a JSON object."""

    place: str  # for error messages
    fields: Json
    # Further fields, such as those of COCO's record of the photo. They have a role only if named.
    context: Mapping[str, object] = MappingProxyType({})


@cache
def plain_name(field: str) -> str:
    return re.sub(r"[\W_]", "", field).lower()


def _raise_user_error(message: str) -> NoReturn:
    raise UserError(message)


@dataclass(frozen=True)
class Columns:
    names: dict[str, list[str]]  # for each role, the names that its column may have, best first
    required: int  # how many of the roles, from the first, must have a column
    numbered: str | None = None  # a role that may also have the columns NAME1, NAME2, ...
    advice: str = ""  # added to the error for an unknown header

    @property
    def required_roles(self) -> list[str]:
        return list(self.names)[: self.required]

    def find(self, header: Sequence[str], place: object) -> dict[str, int]:
        """Each role's column index, by its `plain_name`. Empty if a required role is missing."""
        plain, columns = list(map(plain_name, header)), {}
        for role, known in self.names.items():
            found = [name for name in known if name in plain][:1]
            if role == self.numbered:
                stems = [name for name in known if name in (re.sub(r"\d+$", "", p) for p in plain)]
                found = [p for p in plain if stems and re.fullmatch(rf"{stems[0]}\d*", p)] or found
            for number, name in enumerate(found, start=1):
                require(plain.count(name) == 1, f"{place}: two columns are named {name}. Keep one.")
                columns[role if number == 1 else f"{role}{number}"] = plain.index(name)
        return columns if columns.keys() >= set(self.required_roles) else {}


class NoHeaderError(UserError):
    pass


def read_table(
    path: Path, wanted: Columns, encoding: str = "utf-8"
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place for error messages, and its cells by role."""
    for place, fields, _ in table_entries(path, wanted, encoding):
        columns, cells = wanted.find(list(fields), place), list(fields.values())
        yield place, {role: cells[n] for role, n in columns.items()}


def table_entries(
    path: Path, wanted: Columns, encoding: str = "utf-8", on_error: OnError = _raise_user_error
) -> Iterator[Entry]:
    lines = io.StringIO(read_text(path, encoding)).readlines()
    start, separator, header = _find_header(path, lines, wanted)
    columns = wanted.find(header, path)
    width = 1 + max(columns[role] for role in wanted.required_roles)
    rows = [row for row in _rows(path, lines, start, separator) if row.cells != header]
    usual_width = max([len(header), min((len(row.cells) for row in rows), default=0)])
    is_spaced = f"{separator} " in lines[start - 1]
    text_columns = [n for role, n in columns.items() if role.startswith("caption")]
    for place, text, cells in rows:
        count = f"{place} has {len(cells)} cells, but the header has {len(header)}"
        quote = f'Put text that holds {separator!r} in "quotation marks".'
        if len(cells) < width:
            on_error(f"{count}, separated by {separator!r}. Add the one that is missing.")
        elif any(cells[len(header) :]):
            on_error(f"{count}, separated by {separator!r}. {quote}")
        elif any(
            len(cells) > usual_width
            or (not is_spaced and _is_split_sentence(text, cells[n : n + 2], separator))
            for n in text_columns
            if any(cells[n + 1 : n + 2]) and cells[n + 1].lower() not in SPLIT_NAMES
        ):
            on_error(f"{place}: a text seems to spill into the next column. {quote}")
        else:
            yield Entry(place, by_name(header, cells))


def by_name(header: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """A column with no name is left out where it is empty."""
    pairs = enumerate(zip_longest(header, cells, fillvalue=""), start=1)
    return {name or f"column {n}": cell for n, (name, cell) in pairs if name or cell}


def no_header(path: Path, wanted: Columns, first_line: str) -> NoHeaderError:
    return NoHeaderError(
        f"{path} has no header that tuwen knows: it begins {first_line.strip()!r:.120}. Start it "
        f"with the line {','.join(wanted.required_roles)} (a semicolon, a tab or | may separate "
        f"the cells instead). {wanted.advice}".strip()
    )


class _Row(NamedTuple):
    place: str
    text: str
    cells: list[str]


def _rows(path: Path, lines: Sequence[str], start: int, separator: str) -> Iterator[_Row]:
    another_row = re.compile(rf"\n\S+\.\w{{3,4}}{re.escape(separator)}")  # starts with a file name
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = start + reader.line_num
        place = f"{path}, line {first + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
            if any(map(another_row.search, cells)):
                raise csv.Error("a quotation runs on into the next rows")
        except StopIteration:
            return
        except csv.Error as error:
            raise UserError(
                f"{place}: {error}. Check its quotation marks: one inside a cell is written "
                'twice, as in "a ""stop"" sign".'
            ) from None
        if any(cells):
            yield _Row(place, "".join(lines[first : start + reader.line_num]), cells)


def _is_split_sentence(line: str, pair: Sequence[str], separator: str) -> bool:
    """Whether a comma in prose split a cell: only that comma has a space after it."""
    cell, following = pair
    return f"{cell}{separator} {following}" in line and f"{separator} {cell}" not in line


def _find_header(path: Path, lines: Sequence[str], wanted: Columns) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], start=1):
        for separator in SEPARATORS:
            if wanted.find(line.split(separator), path) and len(line) < csv.field_size_limit():
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                while not names[-1].strip():
                    names.pop()
                if wanted.find(names, path):
                    return number, separator, [name.strip() for name in names]
    require(any(line.strip() for line in lines), f"{path} is empty.")
    raise no_header(path, wanted, next(line for line in lines if line.strip()))
