"""Every file of captions that tuwen reads, for training and scoring alike, as rows."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuwen.data.records import Row
from tuwen.data.tables import Columns, NoHeaderError, read_table
from tuwen.data.vist import is_vist, vist_rows
from tuwen.errors import UserError, require
from tuwen.storage.files import parse_json, read_json, read_lines

COLUMNS = Columns(
    {
        "image": [
            "image",
            "filename",
            "imagename",
            "imagepath",
            "file",
            "photo",
            "图片",
            "imageid",
        ],
        "caption": ["caption", "captions", "sentence", "text", "comment", "描述"],
        "split": ["split", "set", "subset", "划分"],
        "story": ["story", "storyid"],
        "order": ["order"],
        "album": ["album", "albumid"],
    },
    required=2,
    numbered="caption",
)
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
    else:
        rows = _table_or_numbered_lines(path, encoding)
    found = list(rows)
    require(found, f"{path} holds no captions.")
    return found


def read_numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[Row]:
    """`name#0 text` or `name#zhc#0 text`, as Flickr8k and the Chinese sets have it."""
    for place, line in read_lines(path, encoding):
        if not (match := _NUMBERED_LINE.fullmatch(line)):
            raise UserError(f"{place} is not of the form `name#0 caption`.")
        yield Row(match["image"], match["caption"] or "", place)


def _table_or_numbered_lines(path: Path, encoding: str) -> Iterator[Row]:
    try:
        for place, cells in read_table(path, COLUMNS, encoding):
            require(cells["image"], f"{place} names no image. Name it on every row.")
            yield from _row_of_cells({role: _unlisted(cell) for role, cell in cells.items()}, place)
    except NoHeaderError:
        if not _NUMBERED_LINE.fullmatch(next(read_lines(path, encoding))[1]):
            raise
        yield from read_numbered_lines(path, encoding)


def _unlisted(cell: str) -> Any:
    """pandas saves a list of captions as its Python text."""
    if re.fullmatch(r"""\[['"].*['"]\]""", cell, re.DOTALL):
        with suppress(SyntaxError, ValueError):
            return ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell))  # NumPy's too
    return cell


def _row_of_cells(cells: dict[str, Any], place: str, coco_id: str | None = None) -> Iterator[Row]:
    given = [cell for role, cell in cells.items() if role.startswith("caption")]
    story = {
        k: str(cells[k]) for k in ("story", "order", "album") if cells.get(k) not in (None, "")
    }
    for captions in [cell for cell in given if cell] or given[:1]:
        for row in _rows(cells["image"], captions, place, cells.get("split"), coco_id):
            yield row._replace(**story)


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
        if is_vist(document):
            yield from vist_rows(document, path)
        elif "annotations" in document:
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
    columns = COLUMNS.find(list(entry), place) if isinstance(entry, dict) else {}
    if not columns and isinstance(entry, dict) and entry.keys() >= {"id", "story"}:
        yield from _rows(entry["id"], entry["story"], place)  # as `tuwen story --json` prints it
        return
    require(
        columns,
        f'{place} is not of the form {{"image": "a.jpg", "caption": "..."}} (or "image_id").',
    )
    values = {role: list(entry.values())[index] for role, index in columns.items()}
    coco_id = None if entry.get("image_id") is None else _name(entry["image_id"], place)
    yield from _row_of_cells(values, place, coco_id)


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
