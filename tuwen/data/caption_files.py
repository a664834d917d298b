"""Every file of captions that tuwen reads, for training and scoring alike, as rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuwen.data.records import Row
from tuwen.data.tables import find_columns, read_table
from tuwen.errors import UserError, require
from tuwen.files import parse_json, read_json, read_lines

_NUMBERED_LINE = re.compile(r"(?P<image>[^#\t]+?)(?:#\w+)?#\d+(?:\s+(?P<caption>.*))?")


def read_captions(path: Path, encoding: str = "utf-8") -> list[Row]:
    suffix = path.suffix.lower()
    require(
        suffix not in (".xls", ".xlsx", ".ods", ".numbers"),
        f"{path} is a workbook. Save its sheet as CSV (UTF-8).",
    )
    if suffix in (".jsonl", ".ndjson"):
        rows = _json_lines(path, encoding)
    elif suffix == ".json":
        rows = _json_document(read_json(path, encoding), path)
    elif _NUMBERED_LINE.fullmatch(next(read_lines(path, encoding), ("", ""))[1]):
        rows = read_numbered_lines(path, encoding)
    else:
        rows = read_table(path, encoding)
    found = list(rows)
    require(found, f"{path} holds no captions.")
    return found


def read_numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[Row]:
    """`name#0 text` or `name#zhc#0 text`, as Flickr8k and the Chinese sets have it."""
    for place, line in read_lines(path, encoding):
        if not (match := _NUMBERED_LINE.fullmatch(line)):
            raise UserError(f"{place} is not of the form `name#0 caption`.")
        yield Row(match["image"], match["caption"] or "", place)


def _json_lines(path: Path, encoding: str) -> Iterator[Row]:
    for place, line in read_lines(path, encoding):
        yield from _entry(parse_json(line, place), place)


def _json_document(document: Any, path: Path) -> Iterator[Row]:
    if isinstance(document, list):
        for number, entry in enumerate(document, start=1):
            yield from _entry(entry, f"{path}, entry {number}")
        return
    require(isinstance(document, dict), f"{path} holds neither a JSON object nor a list.")
    try:
        if "annotations" in document:
            yield from _coco_annotations(document, path)
        elif "images" in document:
            yield from _karpathy(document, path)
        else:
            for name, captions in document.items():
                yield from _rows(name, captions, f"{path}, at {name!r}")
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else "wrong structure"
        raise UserError(
            f"{path} is neither a COCO caption file (annotations with image_id and caption) nor "
            f"Karpathy's (images with filename and sentences): {fault}."
        ) from None


def _coco_annotations(document: dict[str, Any], path: Path) -> Iterator[Row]:
    images = {_name(image["id"], path): image for image in document.get("images", [])}
    for number, annotation in enumerate(document["annotations"], start=1):
        place = f"{path}, annotation {number}"
        image_id = _name(annotation["image_id"], place)
        image = images.get(image_id, {})
        name = image.get("file_name", image_id)
        yield from _rows(name, annotation["caption"], place, image.get("split"), image_id)


def _karpathy(document: dict[str, Any], path: Path) -> Iterator[Row]:
    for number, image in enumerate(document["images"], start=1):
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        captions = [sentence["raw"] for sentence in image["sentences"]]
        coco_id = str(image["cocoid"]) if "cocoid" in image else None
        yield from _rows(name, captions, f"{path}, image {number}", image.get("split"), coco_id)


def _entry(entry: Any, place: str) -> Iterator[Row]:
    columns = find_columns(list(entry), place) if isinstance(entry, dict) else {}
    require(
        columns.keys() >= {"image", "caption"},
        f'{place} is not of the form {{"image": "a.jpg", "caption": "..."}} (or "image_id").',
    )
    values = {role: list(entry.values())[index] for role, index in columns.items()}
    coco_id = None if entry.get("image_id") is None else _name(entry["image_id"], place)
    yield from _rows(values["image"], values["caption"], place, values.get("split"), coco_id)


def _rows(
    name: Any, captions: Any, place: str, split: Any = None, coco_id: str | None = None
) -> Iterator[Row]:
    captions = captions if isinstance(captions, list) else [captions]
    require(captions, f"{place} has no caption.")
    for caption in captions:
        text = caption.get("caption") if isinstance(caption, dict) else caption
        if not isinstance(text, str):
            raise UserError(f"{place}: a caption must be text, not {caption!r:.60}.")
        yield Row(_name(name, place), text, place, None if split is None else str(split), coco_id)


def _name(value: Any, place: object) -> str:
    if isinstance(value, float) and value.is_integer():  # an id that has been through pandas
        value = int(value)
    require(
        type(value) in (str, int) and str(value).strip(),
        f"{place}: an image is named by text or a whole number, not {value!r:.60}.",
    )
    return str(value).strip()
