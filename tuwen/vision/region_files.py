"""Ready-made region features on disk: bottom-up TSV files, or an .npz or .npy for each photo."""

import base64
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from tuwen.console import progress
from tuwen.errors import UserError, first_line, listing, require
from tuwen.storage.files import read_json, write_json
from tuwen.storage.stages import cached_folder, fingerprint
from tuwen.vision.photo_names import photo_id

ARRAY_SUFFIXES = (".npz", ".npy")
FEATURE_NAMES, BOX_NAMES = ("feat", "features", "x"), ("boxes", "bbox")
COLUMNS = ("image_id", "image_w", "image_h", "num_boxes", "boxes", "features")
_UNREADABLE = (ValueError, TypeError, OSError, EOFError, BadZipFile, zlib.error)


class Regions(NamedTuple):
    features: np.ndarray  # [regions, size]
    boxes: np.ndarray | None  # [regions, 4]: left, top, right, bottom, as shares of the photo


class Place(NamedTuple):
    file: Path
    line: int = 0  # of a TSV, from 1
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else str(self.file)


class RegionFiles:
    """Reads the files in place: a copy of COCO's in the cache would take tens of gigabytes."""

    def __init__(self, path: Path) -> None:
        require(path.exists(), f"The region features in {path} do not exist.")
        self.path, self.places = path, dict[str, list[Place]]()
        self.files = sorted(filter(_holds_regions, path.rglob("*"))) if path.is_dir() else [path]
        for file in self.files:
            for name, place in _index(file):
                self.places.setdefault(photo_id(name), []).append(place)
        require(self.places, f"{path} holds no region features: no .tsv rows, .npz or .npy.")

    def fingerprint(self) -> str:
        return fingerprint([_file_identity(file) for file in self.files])

    def region_size(self) -> int:
        return _read(next(iter(self.places.values()))[0]).features.shape[1]

    def require_all(self, photos: Sequence[Path]) -> None:
        missing = [photo for photo in photos if photo_id(photo.name) not in self.places]
        require(
            not missing,
            f"{self.path} has no regions for {len(missing):,} photos:\n{listing(missing)}\n"
            "They are found by the photo's file name without its suffix, or by its COCO number.",
        )
        owners: dict[str, Path] = {}
        for photo in photos:
            other = owners.setdefault(photo_id(photo.name), photo)
            require(other == photo, f"{other} and {photo} would share their regions. Rename one.")

    def read(self, photo: Path) -> Regions:
        self.require_all([photo])
        first, *others = self.places[photo_id(photo.name)]
        regions = _read(first)
        for other in others:
            require(
                np.array_equal(_read(other).features, regions.features),
                f"{photo.name} has different regions in {first} and in {other}. "
                "Name a file or folder that holds one set.",
            )
        return regions


def _holds_regions(file: Path) -> bool:
    is_table = re.search(r"\.tsv(\.\d+)?$", file.name.lower())  # COCO's has .tsv.0 and .tsv.1
    is_known = is_table or file.suffix.lower() in ARRAY_SUFFIXES
    return bool(is_known) and not file.name.startswith(".") and file.is_file()


def _file_identity(file: Path) -> list[object]:
    status = file.stat()
    return [str(file.resolve()), status.st_size, status.st_mtime_ns]


def _index(file: Path) -> list[tuple[str, Place]]:
    if file.suffix.lower() in ARRAY_SUFFIXES:
        return [(file.stem, Place(file))]

    def build(folder: Path) -> None:
        write_json(folder / "rows.json", [*_rows(file)])

    index = cached_folder("region-index", _file_identity(file), build)
    return [(name, Place(file, *where)) for name, *where in read_json(index / "rows.json")]


def _rows(file: Path) -> Iterator[tuple[str, int, int]]:
    with file.open("rb") as lines:
        for number, line in enumerate(progress(lines, file.name, None, unit="row"), start=1):
            if line.strip(b"\xef\xbb\xbf \t\r\n"):
                fields = _split_line(line, place := Place(file, number))
                name, *others = (each[:255].decode("utf-8-sig", "replace") for each in fields)
                words = tuple(each.strip('"').lower() for each in (name, *others))
                if set(words).isdisjoint(COLUMNS):
                    yield name.strip('"'), number, lines.tell() - len(line)
                else:
                    require(words == COLUMNS, f"The header in {place} is not {', '.join(COLUMNS)}.")


def _split_line(line: bytes, place: Place) -> list[bytes]:
    fields = line.rstrip().split(b"\t")
    require(
        len(fields) == len(COLUMNS),
        f"{place} has {len(fields)} columns. Bottom-up features are UTF-8 text with these, "
        f"separated by tabs: {', '.join(COLUMNS)}. A download that broke off ends like this too.",
    )
    return [field.strip(b'" ') for field in fields]


def _read(place: Place) -> Regions:
    try:
        regions = _read_row(place) if place.line else _read_arrays(place.file)
    except _UNREADABLE as error:
        raise UserError(f"Cannot read the regions in {place}: {first_line(error)}") from None
    require(
        regions.features.any() and np.isfinite(regions.features).all(),
        f"The regions in {place} are empty, or not all numbers. Extract them again.",
    )
    return regions


def _read_row(place: Place) -> Regions:
    with place.file.open("rb") as file:
        file.seek(place.offset)
        fields = dict(zip(COLUMNS, _split_line(file.readline(), place), strict=True))
    width, height, count = (_count(name, fields[name]) for name in COLUMNS[1:4])
    boxes, features = (_floats(name, fields[name], count) for name in COLUMNS[4:])
    if boxes.shape[1] != 4:
        raise ValueError(f"boxes must be {count} x 4 numbers.")
    return Regions(features, boxes / ([width, height] * 2))


def _count(column: str, text: bytes) -> int:
    if not re.fullmatch(rb"[1-9]\d*(\.0)?", text):
        raise ValueError(f"{column} is {text[:20].decode(errors='replace')!r}, not a plain count.")
    return int(float(text))


def _floats(column: str, text: bytes, rows: int) -> np.ndarray:
    try:  # the extractor's script writes b'...' when it is run by Python 3
        return np.frombuffer(base64.b64decode(text.removeprefix(b"b'")), "<f4").reshape(rows, -1)
    except ValueError:
        raise ValueError(f"{column} is not {rows} rows of float32 in base64.") from None


def _read_arrays(file: Path) -> Regions:
    with file.open("rb") as opened:
        found = np.load(opened, allow_pickle=False)
        arrays = {"feat": found} if isinstance(found, np.ndarray) else found
        features = next((arrays[name] for name in FEATURE_NAMES if name in arrays), None)
        if features is None or features.ndim < 2:
            raise ValueError(f"it needs regions x numbers, named {' or '.join(FEATURE_NAMES)}.")
        features = features.reshape(-1, features.shape[-1]).astype(np.float32)
        boxes = next((arrays[name] for name in BOX_NAMES if name in arrays), None)
        if boxes is None or not {"image_w", "image_h"} <= arrays.keys():
            return Regions(features, None)
        size = [arrays["image_w"].item(), arrays["image_h"].item()]
        return Regions(features, boxes.reshape(len(features), 4) / (size * 2))
