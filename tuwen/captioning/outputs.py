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

from tuwen.captioning.pipeline import Caption
from tuwen.data.photo_files import location
from tuwen.errors import listing, require, require_choice
from tuwen.storage.files import json_line, spreadsheet_text, write_text
from tuwen.vision.photo_names import coco_number
from tuwen.vision.photos import PHOTO_SUFFIXES

Line = dict[str, Any]  # as `tuwen caption --json` prints it
MARKS = ("doubtful", "cut", "partly_checked")


def caption_line(photo: Path, found: Sequence[Caption]) -> Line:
    texts = [{"caption": each.text} | ({"cut": True} if each.is_cut else {}) for each in found]
    scored = [text | {"score": round(c.score, 4)} for text, c in zip(texts, found, strict=True)]
    return {"image": str(photo), **texts[0]} | ({"candidates": scored} if len(found) > 1 else {})


def _csv(lines: Sequence[Line]) -> str:
    marks = [mark for mark in MARKS if any(mark in line for line in lines)]
    sheet = csv.writer(text := io.StringIO())
    sheet.writerow(["image", "caption", *marks])
    for line in lines:
        # A path that starts like a formula is still that path behind "./".
        image = re.sub(r"^(?=\s*[=+@-])", "./", line["image"])
        cells = (line.get(mark, False) for mark in marks)
        sheet.writerow([image, spreadsheet_text(line["caption"]), *cells])
    return f"\ufeff{text.getvalue()}"  # Excel needs the mark to read UTF-8


def _coco_results(lines: Sequence[Line]) -> str:
    """In ASCII, since the COCO tools open it in the machine's own encoding."""
    results = (
        {"image_id": _coco_id(Path(line["image"])), "caption": line["caption"]}
        | ({"cut": True} if line.get("cut") else {})
        for line in lines
    )
    return "[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n"


def _json_lines(lines: Sequence[Line]) -> str:
    return "".join(f"{json_line(line)}\n" for line in lines)


_FORMATS = {".csv": _csv, ".json": _coco_results, ".jsonl": _json_lines}


def _coco_id(photo: Path) -> int | str:
    return photo.name if (number := coco_number(photo.name)) is None else number


def require_writable(path: Path, photos: Sequence[Path]) -> None:
    require_choice("--out's suffix", suffix := path.suffix.lower(), _FORMATS)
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
    write_text(path, _FORMATS[path.suffix.lower()](named))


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
