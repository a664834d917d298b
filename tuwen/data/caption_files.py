"""Every file of captions that tuwen reads, for training and scoring alike, as rows.

A `Reading` records which fields were used, which were not, and each row that was left out.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tuwen.console import note
from tuwen.data.cells import TEXT_KEYS
from tuwen.data.chats import choose_questions
from tuwen.data.fields import QUESTION, FieldReader, Named
from tuwen.data.json_layouts import json_entries, json_entry
from tuwen.data.nested_fields import all_fields
from tuwen.data.records import Record, Row, group_by_photo, require_short
from tuwen.data.shards import files_of, warn_of_gaps
from tuwen.data.stored_photos import is_stored, named_apart
from tuwen.data.tables import Entry, NoHeaderError, OnError, table_entries
from tuwen.data.vist import VIST_FIELDS, is_vist, vist_entries
from tuwen.data.workbooks import WORKBOOKS, parquet_entries, workbook_entries
from tuwen.errors import UserError, listing, require
from tuwen.storage.files import Json, parse_json, read_json, read_lines, spreadsheet_text

JSON_LINES = (".jsonl", ".ndjson", ".jsonlines")
_NUMBERED_LINE = re.compile(r"(?P<image>[^#\t]+?)(?:#\w+)?#\d+(?:\s+(?P<caption>.*))?")
_MARKER = re.compile(r"<\|?/?\w+\|?>|\[(?:CLS|SEP|PAD)\]|\b(?:start|end)seq\b")


class _ParsedEntry(NamedTuple):
    entry: Entry
    rows: list[Row]
    texts: Sequence[str]  # the names of the caption fields
    question: str | None


@dataclass
class Reading:
    path: Path
    fields: str = ""  # a summary of the fields used and unused
    photo_field: str = "image"  # the one that names the photos
    rows: list[Row] = field(default_factory=list)
    marked: list[tuple[str, Row]] = field(default_factory=list)  # excluded, each by this field
    faults: list[str] = field(default_factory=list)  # why each bad row was skipped
    entries: list[_ParsedEntry] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # that the texts answer
    stored: dict[str, str] = field(default_factory=dict)  # the cache file of each embedded photo
    unflagged: list[Path] = field(default_factory=list)  # the shards with no field such as keep

    def read(self, file: Path, encoding: str, reader: FieldReader) -> None:
        try:
            for entry in _entries(file, encoding, reader, self.faults.append):
                if isinstance(entry, Row):
                    require_short(entry.caption, entry.place)
                    self.rows.append(entry)
                    continue
                for part in reader.parts(entry):
                    self.add(part, reader)
        except RecursionError:
            raise UserError(f"{file} is nested too deeply to be data that tuwen reads.") from None

    def add(self, entry: Entry, reader: FieldReader) -> None:
        flag = reader.flag(entry)
        rows = [named_apart(row, self.stored) for row in reader.rows(entry)]
        if flag:
            self.marked += [(flag, row) for row in rows]
            return
        texts, question = reader.layout(entry).captions, reader.question(entry)
        if rows[0].stored:  # the photos may be too many to keep in memory
            fields = {name: cell for name, cell in entry.fields.items() if not is_stored(cell)}
            entry = entry._replace(fields=fields)
        self.entries.append(_ParsedEntry(entry, rows, texts, question))

    def select_questions(self, wanted: str | Sequence[str] | None) -> None:
        """If the file has questions, keep only the answers to the wanted ones."""
        if asked := Counter(each.question for each in self.entries if each.question is not None):
            self.questions = choose_questions(asked, wanted, self.path)
        kept = {None, *self.questions}
        others = (each for each in self.entries if each.question not in kept)
        self.marked += [(QUESTION, row) for each in others for row in each.rows]
        self.entries = [each for each in self.entries if each.question in kept]
        self.rows += [row for each in self.entries for row in each.rows]

    def columns(self) -> dict[str, dict[str, list[str]]]:
        """For each photo, the distinct values of every field other than the captions."""
        photos: dict[str, dict[str, list[str]]] = {}
        for entry, rows, texts, _ in self.entries:
            own_texts = {*texts, *(f"{name}.{key}" for name in texts for key in TEXT_KEYS)}
            found = [
                (name, str(value).strip())
                for name, cell in all_fields(entry).items()
                if name not in own_texts
                for value in (cell if isinstance(cell, list) else [cell])
                if not isinstance(value, dict | list | bytes | None)
            ]
            for image in {row.image for row in rows}:
                columns = photos.setdefault(image, {})
                for name, value in found:
                    values = columns.setdefault(name, [])
                    if value and value not in values:
                        values.append(value)
        return photos

    def announce(self) -> None:
        photos, flags = {row.image for row in self.rows}, Counter(name for name, _ in self.marked)
        counts = f"{len(self.rows):,} texts of {len(photos):,} photos"
        left = "".join(f" Left out by {name}: {count:,}." for name, count in flags.items())
        asked = "".join(f" They answer {text!r:.200}." for text in self.questions if text)
        note(f"{self.path}: {counts} ({self.fields}).{asked}{left}")
        if self.faults:
            note(f"{len(self.faults):,} rows are left out:\n{listing(self.faults)}")
        if self.unflagged and (names := sorted(flags.keys() - {QUESTION})):
            note(
                f"Warning: every row of these shards counts, as they have no {', '.join(names)}:\n"
                f"{listing(self.unflagged, 5)}\nAdd it, or join them with `tuwen data join`."
            )
        if markers := _markers([row.caption for row in self.rows]):
            note(
                f"Warning: most texts of {self.path} hold {' and '.join(markers)}, which count as "
                "words here. Remove them, unless that is meant."
            )


def read_captions(
    path: Path, encoding: str = "utf-8", fields: Named | None = None, skip_bad_rows: bool = False
) -> list[Row]:
    (reading := read_caption_file(path, encoding, fields, skip_bad_rows)).announce()
    return reading.rows


def read_records(
    path: Path, photos: Path, encoding: str = "utf-8", skip_bad_rows: bool = False
) -> list[Record]:
    """Each photo of the file, with its captions and its other fields."""
    (reading := read_caption_file(path, encoding, None, skip_bad_rows)).announce()
    columns, records = reading.columns(), group_by_photo(reading.rows, photos)
    return [replace(record, columns=columns.get(record.name, {})) for record in records]


def read_caption_file(
    path: Path,
    encoding: str = "utf-8",
    fields: Named | None = None,
    skip_bad_rows: bool = False,
    question: str | Sequence[str] | None = None,
    unpack: bool = False,
    texts: Sequence[str] = (),
) -> Reading:
    """Or all its shards. `unpack` writes embedded photos to the cache, at `Row.stored`.

    `texts` are further names that the text's field may have.
    """
    reader, reading, files = FieldReader(fields, unpack, texts), Reading(path), files_of(path)
    warn_of_gaps(path, files)
    holders: dict[str, Path] = {}
    for file in files:
        start, marked = len(reading.entries), len(reading.marked)
        reading.read(file, encoding, reader)
        own = reading.entries[start:]
        has_flags = any(map(reader.flags.is_flag, own[0].entry.fields if own else ()))
        if own and len(reading.marked) == marked and not has_flags:
            reading.unflagged.append(file)
        for row in (row for each in own for row in each.rows):
            if holders.setdefault(row.image, file) != file:
                raise UserError(
                    f"{row.place}: {row.image} is in {holders[row.image]} too. A photo belongs to "
                    "one shard, so one of the two is a copy, or was made from other photos."
                )
    reading.select_questions(question)
    if skip_bad_rows:
        reading.faults += [
            f"{r.place} has no caption." for r in reading.rows if not r.caption.strip()
        ]
        reading.rows = [row for row in reading.rows if row.caption.strip()]
    require(
        skip_bad_rows or not reading.faults,
        "\n".join([*reading.faults[:5], "In training, data.bad_files=skip leaves such rows out."]),
    )
    require(reading.rows, f"{path} holds no captions{' that count' * bool(reading.marked)}.")
    reader.require_named_fields(path)
    reading.fields = reader.summary() or "in a fixed layout"
    reading.photo_field = next(reversed(reader.taken["photo"]), reading.photo_field)
    return reading


def read_numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[Row]:
    """`name#0 text` or `name#zhc#0 text`, as Flickr8k and the Chinese sets have it."""
    for place, line in read_lines(path, encoding):
        if not (match := _NUMBERED_LINE.fullmatch(line)):
            raise UserError(f"{place} is not of the form `name#0 caption`.")
        yield Row(match["image"], match["caption"] or "", place)


def read_whole_rows(path: Path, encoding: str = "utf-8") -> list[Json]:
    """Each row's fields as they stand, even if a field such as keep leaves it out."""
    read_caption_file(path, encoding)  # which refuses bad rows, so none is passed over below
    found = (_entries(file, encoding, FieldReader(), note) for file in files_of(path))
    return [entry.fields for entries in found for entry in entries if isinstance(entry, Entry)]


def _entries(
    path: Path, encoding: str, reader: FieldReader, on_error: OnError
) -> Iterator[Entry | Row]:
    """Entries, or finished rows where the format has no named fields."""
    suffix, wanted = path.suffix.lower(), reader.columns
    require(suffix != ".numbers", f"{path} is a Numbers file. Export it as Excel or CSV.")
    if suffix in WORKBOOKS:
        yield from map(_unescaped, workbook_entries(path, wanted))
    elif suffix == ".parquet":
        yield from parquet_entries(path)
    elif suffix in JSON_LINES:
        for place, line in read_lines(path, encoding):
            yield json_entry(parse_json(line, place), place)
    elif suffix == ".json":
        document = read_json(path, encoding)
        if is_vist(document):
            reader.add_names(VIST_FIELDS)
            yield from vist_entries(document, path)
        else:
            yield from json_entries(document, path, wanted)
    else:
        try:
            yield from map(_unescaped, table_entries(path, wanted, encoding, on_error))
        except NoHeaderError:
            if not _NUMBERED_LINE.fullmatch(next(read_lines(path, encoding))[1]):
                raise
            yield from read_numbered_lines(path, encoding)


def _unescaped(entry: Entry) -> Entry:
    """Without the apostrophe that keeps a spreadsheet from running a text as a formula."""
    escaped = {
        name: cell[1:]
        for name, cell in entry.fields.items()
        if isinstance(cell, str) and cell.startswith("'") and spreadsheet_text(cell[1:]) == cell
    }
    return entry._replace(fields=entry.fields | escaped) if escaped else entry


def _markers(texts: Sequence[str]) -> list[str]:
    """Special tokens, such as <start> and <end>, that most of the texts contain."""
    counts = Counter(marker for text in texts for marker in dict.fromkeys(_MARKER.findall(text)))
    return [marker for marker, count in counts.items() if 2 * count > len(texts)]
