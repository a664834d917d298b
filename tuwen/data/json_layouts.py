"""The layouts in which JSON holds captions, each as a flat list of entries."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tuwen.data.chats import chat_images, is_chat
from tuwen.data.nested_fields import all_fields
from tuwen.data.records import SPLIT_NAMES
from tuwen.data.tables import Columns, Entry, plain_name
from tuwen.errors import UserError
from tuwen.storage.files import Json


def json_entries(document: object, path: Path, wanted: Columns) -> Iterator[Entry]:
    if not isinstance(document, dict | list):
        raise UserError(f"{path} holds neither a JSON object nor a list.")
    with as_format_error(
        f"{path} is neither a COCO caption file (annotations with image_id and caption) nor "
        "Karpathy's (images with filename and sentences)"
    ):
        yield from _entries(document, str(path), wanted)


@contextmanager
def as_format_error(message: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else "wrong structure"
        raise UserError(f"{message}: {fault}.") from None


def json_entry(value: object, place: str) -> Entry:
    if not isinstance(value, dict):
        raise UserError(
            f'{place} is not of the form {{"image": "a.jpg", "caption": "..."}} (or "image_id").'
        )
    if value.keys() >= {"id", "story"} and not value.keys() & {"image", "caption"}:
        return _renamed(value, place, image="id", caption="story")  # `tuwen story`'s
    if "story_text_normalized" in value:  # the VIST challenge's
        return _renamed(value, place, image="album_id", caption="story_text_normalized")
    chat = value.get("messages") or value.get("conversations")
    if is_chat(chat) and (pictures := chat_images(chat)):
        return Entry(place, {"images": pictures, **value})
    return Entry(place, value)


def _renamed(record: Json, place: str, **keys: str) -> Entry:
    fields = {role: record.get(key) for role, key in keys.items()}
    return Entry(place, fields, _without(record, *keys.values()))


def _without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def _entries(document: Json | list[object], place: str, wanted: Columns) -> Iterator[Entry]:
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
        yield from _entries(document[lists[0]], place, wanted)  # the other keys are metadata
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


def _holds_entries(value: object, wanted: Columns) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and _has_roles(json_entry(first, ""), wanted)


def _has_roles(entry: Entry, wanted: Columns) -> bool:
    names = dict.fromkeys(map(plain_name, all_fields(entry)))
    return bool(wanted.find(list(names), entry.place))


def _coco(document: Json, place: str) -> Iterator[Entry]:
    images = {_id(image["id"]): image for image in document.get("images", [])}
    for number, annotation in enumerate(document["annotations"], start=1):
        image = images.get(_id(annotation.get("image_id")), {})
        own = {key: image[key] for key in ("file_name", "split") if key in image}
        context = {
            f"images.{key}" if key in annotation else key: value
            for key, value in image.items()
            if key not in ("id", *own)
        }
        yield Entry(f"{place}, annotation {number}", own | annotation, context)


def _karpathy(images: list[Json], place: str) -> Iterator[Entry]:
    for number, image in enumerate(images, start=1):
        fields = image
        if "sentences" in image:
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            fields = {"filename": name, "sentences": image["sentences"]}
            fields |= {key: image[key] for key in ("split", "cocoid") if key in image}
        yield Entry(f"{place}, image {number}", {**fields}, image)


def _label_studio(tasks: Sequence[Entry]) -> Iterator[Entry]:
    """Label Studio's full export. A single text box is the caption; several keep their names."""

    def text_boxes(annotation: Json) -> Json:
        boxes = [each for each in annotation["result"] if each["type"] == "textarea"]
        return {box.get("from_name", ""): box["value"]["text"] for box in boxes}

    boxes = sorted(
        {box for _, task, _ in tasks for each in task["annotations"] for box in text_boxes(each)}
    )
    names = {box: box if len(boxes) > 1 else "caption" for box in boxes}
    for place, task, _ in tasks:
        for annotation in task["annotations"] or [{"result": []}]:
            texts = {name: text_boxes(annotation).get(box, "") for box, name in names.items()}
            flag = {"was_cancelled": annotation.get("was_cancelled", False)}
            context = _without(task, "data", "annotations")
            context["annotation"] = _without(annotation, "result")
            yield Entry(place, task["data"] | texts | flag, context)


def _by_column(columns: Json, place: str) -> Iterator[Entry]:
    """pandas' default, column by column, or else a single entry."""
    if not all(isinstance(column, dict | list) for column in columns.values()):
        yield Entry(place, columns)
        return
    cells = (each.values() if isinstance(each, dict) else each for each in columns.values())
    for number, row in enumerate(zip(*cells, strict=True), start=1):
        yield Entry(f"{place}, row {number}", dict(zip(columns, row, strict=True)))


def _id(value: object) -> str:
    return str(value).strip().removesuffix(".0")
