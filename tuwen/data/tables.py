"""Tables, as spreadsheets and people really save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuwen.errors import UserError, require
from tuwen.storage.files import read_text

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class Columns:
    names: dict[str, list[str]]  # for each role, the names that its column may have, best first
    required: int  # the first so many roles
    numbered: str | None = None  # a role that may also have the columns NAME1, NAME2, ...

    @property
    def required_roles(self) -> list[str]:
        return list(self.names)[: self.required]

    def find(self, header: Sequence[str], place: object) -> dict[str, int]:
        """Whatever their case, spaces and underscores. Empty if a required one is missing."""
        plain = [re.sub(r"[\W_]", "", name).lower() for name in header]
        columns = {}
        for role, known in self.names.items():
            found = [name for name in known if name in plain][:1]
            if role == self.numbered:
                found += [name for name in plain if re.fullmatch(rf"{role}\d+", name)]
            for number, name in enumerate(found):
                require(plain.count(name) == 1, f"{place}: two columns are named {name}. Keep one.")
                columns[name if number else role] = plain.index(name)
        return columns if columns.keys() >= set(self.required_roles) else {}


class NoHeaderError(UserError):
    pass


def read_table(
    path: Path, wanted: Columns, encoding: str = "utf-8"
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place for error messages, and its cells by role."""
    lines = io.StringIO(read_text(path, encoding)).readlines()
    header_line, separator, header = _find_header(path, lines, wanted)
    columns = wanted.find(header, path)
    width = 1 + max(columns[role] for role in wanted.required_roles)
    another_row = re.compile(rf"\n\S+\.\w{{3,4}}{re.escape(separator)}")  # starts with a file name
    reader = csv.reader(
        lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True
    )
    while True:
        place = f"{path}, line {header_line + reader.line_num + 1}"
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
        if not any(cells) or cells == header:  # joined files repeat their header
            continue
        require(
            len(cells) >= width and not any(cells[len(header) :]),
            f"{place} has {len(cells)} cells, but the header has {len(header)}, separated by "
            f'{separator!r}. Put text that holds {separator!r} in "quotation marks".',
        )
        yield place, {role: cells[i] if i < len(cells) else "" for role, i in columns.items()}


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
    raise NoHeaderError(
        f"{path} has no header. Start it with the line {','.join(wanted.required_roles)} "
        "(a semicolon, a tab or | may separate the cells instead)."
    )
