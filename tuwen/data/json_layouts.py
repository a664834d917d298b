"""The layouts in which JSON holds captions, each as a flat list of entries."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tuwen.data.chats import is_chat, pictures_in
from tuwen.data.nested_fields import all_fields
from tuwen.data.records import SPLIT_NAMES
from tuwen.data.tables import Columns, Entry, plain_name
from tuwen.errors import UserError, require


def json_entries(document: Any, path: Path, wanted: Columns) -> Iterator[Entry]:
    require(isinstance(document, dict | list), f"{path} holds neither a JSON object nor a list.")
    try:
        yield from _entries(document, str(path), wanted)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else "wrong structure"
        raise UserError(
            f"{path} is neither a COCO caption file (annotations with image_id and caption) nor "
            f"Karpathy's (images with filename and sentences): {fault}."
        ) from None


def json_entry(value: Any, place: str) -> Entry:
    require(
        isinstance(value, dict),
        f'{place} is not of the form {{"image": "a.jpg", "caption": "..."}} (or "image_id").',
    )
    if value.keys() >= {"id", "story"} and not value.keys() & {"image", "caption"}:
        return _renamed(value, place, image="id", caption="story")  # `tuwen story`'s
    if "story_text_normalized" in value:  # the VIST challenge's
        return _renamed(value, place, image="album_id", caption="story_text_normalized")
    chat: Any = value.get("messages") or value.get("conversations")
    if is_chat(chat) and (pictures := pictures_in(chat)):
        return Entry(place, {"images": pictures, **value})
    return Entry(place, value)


def _renamed(record: dict[str, Any], place: str, **keys: str) -> Entry:
    beside = {key: cell for key, cell in record.items() if key not in keys.values()}
    return Entry(place, {role: record.get(key) for role, key in keys.items()}, beside)


def _entries(document: Any, place: str, wanted: Columns) -> Iterator[Entry]:
    if isinstance(document, list):
        entries = [json_entry(each, f"{place}, entry {n}") for n, each in enumerate(document, 1)]
        are_tasks = all(
            isinstance(f.get("data"), dict) and "annotations" in f for _, f, _ in entries
        )
        yield from _label_studio(entries) if are_tasks else entries
        return
    lists = [key for key, value in document.items() if _holds_entries(value, wanted)]
    if "annotations" in document:
        yield from _coco(document, place)
    elif len(lists) == 1 and lists[0].lower() not in SPLIT_NAMES and lists != ["images"]:
        yield from _entries(document[lists[0]], place, wanted)  # beside facts about the file
    elif document.keys() >= {"columns", "data"}:  # pandas' orient="split"
        for number, row in enumerate(document["data"], start=1):
            yield Entry(f"{place}, row {number}", dict(zip(document["columns"], row, strict=True)))
    elif "images" in document:
        yield from _karpathy(document["images"], place)
    elif document and all(key.lower() in SPLIT_NAMES for key in document):
        for split, part in document.items():
            for entry in _entries(part, f"{place}, {split}", wanted):
                yield entry._replace(fields={"split": split, **entry.fields})
    elif len(document) < 100 and wanted.find(list(document), place):
        yield from _by_column(document, place)
    else:
        for name, value in document.items():
            fields = value if isinstance(value, dict) else {"caption": value}
            entry = Entry(f"{place}, at {name!r}", fields, {"key": name})
            is_whole = isinstance(value, dict) and _has_roles(entry, wanted)
            yield entry if is_whole else Entry(entry.place, {"image": name, **fields})


def _holds_entries(value: Any, wanted: Columns) -> bool:
    is_listed = isinstance(value, list) and value and isinstance(value[0], dict)
    return bool(is_listed and _has_roles(json_entry(value[0], ""), wanted))


def _has_roles(entry: Entry, wanted: Columns) -> bool:
    names = dict.fromkeys(map(plain_name, all_fields(entry)))
    return bool(wanted.find(list(names), entry.place))


def _coco(document: dict[str, Any], place: str) -> Iterator[Entry]:
    images = {_id(image["id"]): image for image in document.get("images", [])}
    for number, annotation in enumerate(document["annotations"], start=1):
        image = images.get(_id(annotation.get("image_id")), {})
        own = {key: image[key] for key in ("file_name", "split") if key in image}
        beside = {
            f"images.{key}" if key in annotation else key: value
            for key, value in image.items()
            if key not in ("id", *own)
        }
        yield Entry(f"{place}, annotation {number}", own | annotation, beside)


def _karpathy(images: Any, place: str) -> Iterator[Entry]:
    for number, image in enumerate(images, start=1):
        fields = image
        if "sentences" in image:
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            fields = {"filename": name, "sentences": image["sentences"]}
            fields |= {key: image[key] for key in ("split", "cocoid") if key in image}
        yield Entry(f"{place}, image {number}", {**fields}, image)


def _label_studio(tasks: Sequence[Entry]) -> Iterator[Entry]:
    """Its full export. The text is what annotators typed, in the one box or in boxes by name."""

    def typed(annotation: dict[str, Any]) -> dict[str, Any]:
        boxes = [each for each in annotation["result"] if each["type"] == "textarea"]
        return {box.get("from_name", ""): box["value"]["text"] for box in boxes}

    boxes = sorted(
        {box for _, task, _ in tasks for each in task["annotations"] for box in typed(each)}
    )
    names = {box: box if len(boxes) > 1 else "caption" for box in boxes}
    for place, task, _ in tasks:
        for annotation in task["annotations"] or [{"result": []}]:
            texts = {name: typed(annotation).get(box, "") for box, name in names.items()}
            mark = {"was_cancelled": annotation.get("was_cancelled", False)}
            beside = {key: cell for key, cell in task.items() if key not in ("data", "annotations")}
            beside["annotation"] = {
                key: cell for key, cell in annotation.items() if key != "result"
            }
            yield Entry(place, task["data"] | texts | mark, beside)


def _by_column(columns: dict[str, Any], place: str) -> Iterator[Entry]:
    """As pandas saves a table by default, or a single entry."""
    if not all(isinstance(column, dict | list) for column in columns.values()):
        yield Entry(place, columns)
        return
    cells = (each.values() if isinstance(each, dict) else each for each in columns.values())
    for number, row in enumerate(zip(*cells, strict=True), start=1):
        yield Entry(f"{place}, row {number}", dict(zip(columns, row, strict=True)))


def _id(value: Any) -> str:
    return str(value).strip().removesuffix(".0")
