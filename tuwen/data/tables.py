"""Captions in a table, as spreadsheets and people really save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuwen.data.records import Row
from tuwen.errors import UserError, require
from tuwen.files import read_text

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50
# In order of preference, for tables that have several, such as `image_id` and `file_name`.
COLUMN_NAMES = {
    "image": ["image", "filename", "imagename", "imagepath", "file", "photo", "图片", "imageid"],
    "caption": ["caption", "captions", "text", "comment", "描述"],
    "split": ["split"],
}


def find_columns(names: Sequence[str], place: object) -> dict[str, int]:
    """Where the image, caption and split are, whatever their case, spaces and underscores."""
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]
    columns = {}
    for role, known in COLUMN_NAMES.items():
        if name := next((name for name in known if name in plain), None):
            require(plain.count(name) == 1, f"{place}: two columns are named {name}. Keep one.")
            columns[role] = plain.index(name)
    return columns


def read_table(path: Path, encoding: str = "utf-8") -> Iterator[Row]:
    lines = io.StringIO(read_text(path, encoding)).readlines()
    header_line, separator, header = _find_header(path, lines)
    columns = find_columns(header, path)
    reader = csv.reader(
        lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True
    )
    while True:
        place = f"{path}, line {header_line + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise UserError(
                f"{place}: {error}. Check its quotation marks: one inside a caption is written "
                'twice, as in "a ""stop"" sign".'
            ) from None
        if not any(cells) or cells == header:  # joined files repeat their header
            continue
        require(
            not any(cells[len(header) :]),
            f"{place} has {len(cells)} cells, but the header has {len(header)}. "
            f'Put a caption that holds {separator!r} in "quotation marks".',
        )
        values = {role: cells[i] if i < len(cells) else "" for role, i in columns.items()}
        require(values["image"], f"{place} names no image. Name it on every row.")
        require(
            len(cells) > columns["caption"],
            f"{place} has no caption cell. The header separates its cells with {separator!r}.",
        )
        yield Row(values["image"], values["caption"], place, values.get("split"))


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], start=1):
        for separator in SEPARATORS:
            names = [name.strip().strip('"') for name in line.split(separator)]
            if find_columns(names, path).keys() >= {"image", "caption"}:
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                while not names[-1].strip():
                    names.pop()
                return number, separator, [name.strip() for name in names]
    require(any(line.strip() for line in lines), f"{path} is empty.")
    raise UserError(
        f"{path} has no header that names an image and a caption column. Start it with the line "
        "image,caption (a semicolon, a tab or | may separate the cells instead). Only a file in "
        "which every line is `name#0 caption`, as Flickr8k's are, needs no header."
    )
