"""The fields of records inside a record, by dotted names such as `meta.source`."""

from collections.abc import Iterator, Mapping

from tuwen.data.chats import is_chat
from tuwen.data.tables import Entry
from tuwen.storage.files import Json


def all_fields(entry: Entry) -> Json:
    """The entry's own fields, its context, and the fields nested in either."""
    outer = {**entry.context, **entry.fields}
    return dict(_flatten(outer)) | outer


def _flatten(record: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Nested fields by dotted name. A list of records gives a list for each of their fields."""
    for name, cell in record.items():
        if isinstance(cell, list) and cell and isinstance(cell[0], dict) and not is_chat(cell):
            records = [each for each in cell if isinstance(each, dict)]
            keys = dict.fromkeys(key for each in records for key in each)
            cell = {key: [each[key] for each in records if key in each] for key in keys}
        if isinstance(cell, dict) and "bytes" not in cell:
            inner = {f"{name}.{key}": value for key, value in cell.items()}
            yield from inner.items()
            yield from _flatten(inner)
