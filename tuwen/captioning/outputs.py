"""Captions in the files that other tools read."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

from tuwen.captioning.pipeline import Caption
from tuwen.data.photo_files import location
from tuwen.errors import listing, require, require_choice
from tuwen.storage.files import json_line, spreadsheet_text, write_text
from tuwen.vision.photo_names import coco_number
from tuwen.vision.photos import PHOTO_SUFFIXES

Line = dict[str, Any]  # as `tuwen caption --json` prints it
MARKS = ("doubtful", "cut", "partly_checked")


def caption_line(photo: Path, found: Sequence[Caption], prefix: str = "") -> Line:
    texts = [{"caption": prefix + c.text} | ({"cut": True} if c.is_cut else {}) for c in found]
    scored = [text | {"score": round(c.score, 4)} for text, c in zip(texts, found, strict=True)]
    return {"image": str(photo), **texts[0]} | ({"candidates": scored} if len(found) > 1 else {})


def spaced_prefix(typed: str) -> str:
    """On one line, and ending in a space unless it ends in Chinese, which needs none."""
    prefix = " ".join(typed.split())
    is_wide = prefix and east_asian_width(prefix[-1]) in "WF" and not typed[-1].isspace()
    return f"{prefix} " if prefix and not is_wide else prefix


def _table_rows(lines: Sequence[Line]) -> list[Line]:
    blanks = {"fit": ""} | dict.fromkeys(MARKS, False)
    used = {name: blank for name, blank in blanks.items() if any(name in line for line in lines)}
    return [
        # A path that starts like a formula is still that path behind "./".
        {"image": re.sub(r"^(?=\s*[=+@-])", "./", line["image"]), "caption": line["caption"]}
        | {name: line.get(name, blank) for name, blank in used.items()}
        for line in lines
    ]


def _coco_results(lines: Sequence[Line]) -> list[Line]:
    return [
        {"image_id": _coco_id(Path(line["image"])), "caption": line["caption"]}
        | ({"cut": True} if line.get("cut") else {})
        for line in lines
    ]


def _csv(rows: Sequence[Line]) -> str:
    columns = [*dict.fromkeys(name for row in rows for name in row)] or ["image", "caption"]
    cells = ([str(row.get(name, "")) for name in columns] for row in rows)
    csv.writer(text := io.StringIO()).writerows(map(spreadsheet_text, r) for r in (columns, *cells))
    return f"\ufeff{text.getvalue()}"  # Excel needs the mark to read UTF-8


def _json_list(rows: Sequence[Line]) -> str:
    """In ASCII, since the COCO tools open it in the machine's own encoding."""
    return "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n"


def _json_lines(rows: Sequence[Line]) -> str:
    return "".join(f"{json_line(row)}\n" for row in rows)


LAYOUTS = {".csv": _csv, ".json": _json_list, ".jsonl": _json_lines}
_ROWS = {".csv": _table_rows, ".json": _coco_results}


def _coco_id(photo: Path) -> int | str:
    return photo.name if (number := coco_number(photo.name)) is None else number


def require_writable(path: Path, photos: Sequence[Path]) -> None:
    require_choice("--out's suffix", suffix := path.suffix.lower(), LAYOUTS)
    require(not path.is_dir(), f"{path} is a folder. Name a file with --out.")
    if suffix == ".json":
        uses = Counter(map(_coco_id, photos))
        alike = [photo for photo in photos if uses[_coco_id(photo)] > 1]
        require(
            not alike,
            f"These would share an image_id:\n{listing(alike)}\nRename them, or write a .csv.",
        )


def write_captions(path: Path, lines: Sequence[Line]) -> None:
    """The suffix chooses the format."""
    require_writable(path, [Path(line["image"]) for line in lines])
    folder = path.parent.resolve()
    named = [line | {"image": _seen_from(folder, line["image"])} for line in lines]
    suffix = path.suffix.lower()
    write_text(path, LAYOUTS[suffix](_ROWS[suffix](named) if suffix in _ROWS else named))


def _seen_from(folder: Path, image: str) -> str:
    """A file among its photos names them from its own folder, as data=folder reads it."""
    photo = Path(location(Path(image)))
    is_within = not Path(image).is_absolute() and photo.is_relative_to(folder)
    return photo.relative_to(folder).as_posix() if is_within else image


class Sidecars:
    """`dog.txt` beside `dog.jpg`, or `dog.jpg.txt` where there is a `dog.png` too."""

    def __init__(self, overwrite: bool) -> None:
        self.overwrite, self.kept = overwrite, list[Path]()
        self.failed: list[str] = []
        self._folders: dict[Path, tuple[Counter[str], dict[str, Path]]] = {}

    def write(self, line: Line) -> None:
        file, mark = self._file_of(Path(line["image"])), "…" if line.get("cut") else ""
        text = f"{line['caption']}{mark}\n"
        try:
            if self.overwrite or not os.path.lexists(file):
                write_text(file, text)
            elif not (file.is_file() and file.read_bytes() == text.encode()):
                self.kept.append(file)
        except OSError as error:
            self.failed.append(f"{file}: {error.strerror}")

    def _file_of(self, photo: Path) -> Path:
        """The one that data=folder would read, which ignores letter case."""
        if photo.parent not in self._folders:
            files = [*photo.parent.iterdir()]
            stems = Counter(f.stem.lower() for f in files if f.suffix.lower() in PHOTO_SUFFIXES)
            self._folders[photo.parent] = stems, {file.name.lower(): file for file in files}
        stems, present = self._folders[photo.parent]
        is_long = stems[photo.stem.lower()] > 1 or f"{photo.name.lower()}.txt" in present
        name = f"{photo.name if is_long else photo.stem}.txt"
        return present.get(name.lower(), photo.with_name(name))
