"""The fields of records inside a record, by dotted names such as `meta.source`."""

from collections.abc import Iterator, Mapping
from typing import Any

from tuwen.data.chats import is_chat
from tuwen.data.tables import Entry


def all_fields(entry: Entry) -> dict[str, Any]:
    """Its own, those of the records around it, and those of the records inside either."""
    outer = {**entry.beside, **entry.fields}
    return dict(inner_fields(outer)) | outer


def inner_fields(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list of records gives a list for each of their fields."""
    for name, cell in record.items():
        if isinstance(cell, list) and cell and isinstance(cell[0], dict) and not is_chat(cell):
            records = [each for each in cell if isinstance(each, dict)]
            keys = dict.fromkeys(key for each in records for key in each)
            cell = {key: [each[key] for each in records if key in each] for key in keys}
        if isinstance(cell, dict) and "bytes" not in cell:
            inner = {f"{name}.{key}": value for key, value in cell.items()}
            yield from inner.items()
            yield from inner_fields(inner)
