"""Visual Genome (Krishna et al. 2017), versions 1.2 and 1.4. Its relationships file is streamed."""

import codecs
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import ijson

from tuwen.console import note
from tuwen.data.records import Row, split_named
from tuwen.errors import UserError, first_line, require
from tuwen.storage.files import Json, read_json, read_lines
from tuwen.storytelling.scene import Region, Relation, plain_name

REMEDY = (
    "Get relationships.json.zip and image_data.json.zip from "
    "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/, and unzip them there."
)
PHOTO_FOLDERS = ("VG_100K", "VG_100K_2", "images")


class VGObject(NamedTuple):
    id: int
    name: str
    x: float
    y: float
    w: float
    h: float


Statement = tuple[VGObject, str, VGObject]


@dataclass(frozen=True)
class AnnotatedPhoto:
    path: Path
    regions: list[Region]
    relations: list[Relation]
    split: str | None = None


class _ImageData(NamedTuple):
    size: tuple[float, float]
    split: str | None


def find_relationships(folder: Path) -> Path:
    """In the folder itself, or else in that of its latest version, such as v1.4/."""
    found = [*sorted(folder.glob("v*/relationships.json")), *folder.glob("relationships.json")]
    require(found, f"{folder} has no relationships.json. Set visual_genome=FOLDER.\n{REMEDY}")
    return found[-1]


def stream_statements(path: Path) -> Iterator[tuple[int, list[Statement]]]:
    """Each photo's id, with its subjects, predicates and objects in lower case."""
    try:
        with path.open("rb") as file:
            if file.read(3) != codecs.BOM_UTF8:
                file.seek(0)
            for photo in ijson.items(file, "item", use_float=True):
                statements = [
                    (
                        _object(each["subject"]),
                        plain_name(each["predicate"]),
                        _object(each["object"]),
                    )
                    for each in photo["relationships"]
                ]
                yield photo["image_id"], [s for s in statements if s[0].name and s[1] and s[2].name]
    except (ijson.JSONError, KeyError, TypeError, AttributeError, UnicodeError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise UserError(
            f"{path} is not Visual Genome's whole relationships.json: {fault}"
        ) from None


def _object(entry: Json) -> VGObject:
    name = entry.get("name") or next(iter(entry.get("names") or []), "")  # v1.4 mixes the two
    return VGObject(entry["object_id"], plain_name(name), *(entry[side] for side in "xywh"))


def read_scene_graphs(
    folder: Path, objects: int, predicates: int, max_regions: int
) -> list[AnnotatedPhoto]:
    """Keeps the classes of object_list.txt and predicate_list.txt, or else the commonest."""
    file = find_relationships(folder)
    images = _image_data(folder, file)
    object_names, predicate_names = _classes(folder, file, objects, predicates)
    photos, total, kept = [], 0, 0
    for image_id, statements in stream_statements(file):
        require(image_id in images, f"image_data.json lacks photo {image_id} of {file}.")
        size, split = images[image_id]
        indices: dict[int, int] = {}
        regions: list[Region] = []
        relations = []
        for subject, predicate, thing in statements:
            pair = {end.id: _region(end, object_names, *size) for end in (subject, thing)}
            known = {key: region for key, region in pair.items() if region}
            fits = len(indices.keys() | known.keys()) <= max_regions
            if len(known) == 2 and predicate in predicate_names and fits:
                for key in [key for key in known if key not in indices]:
                    indices[key] = len(regions)
                    regions.append(known[key])
                relation = Relation(
                    indices[subject.id], predicate_names[predicate], indices[thing.id]
                )
                relations.append(relation)
        total, kept = total + len(statements), kept + len(relations)
        if relations:
            paths = [folder / name / f"{image_id}.jpg" for name in PHOTO_FOLDERS]
            path = next((path for path in paths if path.exists()), paths[0])
            photos.append(AnnotatedPhoto(path, regions, list(dict.fromkeys(relations)), split))
    if kept < total:
        note(
            f"{file}: {kept:,} of {total:,} relations are used. The others are of rarer classes, "
            f"have an empty box, or exceed detector.max_regions={max_regions}."
        )
    return photos


def _region(thing: VGObject, names: dict[str, str], width: float, height: float) -> Region | None:
    left, right = (min(1.0, max(0.0, x / width)) for x in (thing.x, thing.x + thing.w))
    top, bottom = (min(1.0, max(0.0, y / height)) for y in (thing.y, thing.y + thing.h))
    is_usable = thing.name in names and left < right and top < bottom
    return Region(names[thing.name], (left, top, right, bottom)) if is_usable else None


def _image_data(folder: Path, relationships: Path) -> dict[int, _ImageData]:
    files = [place / "image_data.json" for place in (relationships.parent, folder)]
    file = next((file for file in files if file.exists()), None)
    if file is None:
        raise UserError(f"{relationships.parent} has no image_data.json.\n{REMEDY}")
    images = {}
    try:
        for each in read_json(file):
            place, named = f"{file}, photo {each['image_id']}", each.get("split")
            split = split_named(Row("", "", place, None if named is None else str(named).strip()))
            size = each["width"], each["height"]
            require(
                all(isinstance(side, int | float) and 0 < side < math.inf for side in size),
                f"{place}: width and height must be numbers above 0, not {size}.",
            )
            images[each["image_id"]] = _ImageData(size, split)
    except (KeyError, TypeError):
        raise UserError(f"{file} must list image_id, width and height.\n{REMEDY}") from None
    unsplit = [image_id for image_id, image in images.items() if image.split is None]
    if 0 < len(unsplit) < len(images):
        raise UserError(f"{file}: photo {unsplit[0]} has no split. Give one to all, or to none.")
    return images


def _classes(folder: Path, file: Path, objects: int, predicates: int) -> list[dict[str, str]]:
    """For objects and for predicates, each name that is kept with the class that it stands for."""
    counts: dict[str, Counter[str]] = {"object": Counter(), "predicate": Counter()}
    for _, statements in stream_statements(file):
        for subject, predicate, thing in statements:
            counts["object"].update([subject.name, thing.name])
            counts["predicate"][predicate] += 1

    def lines(name: str) -> list[str]:
        files = [*folder.glob(name), *folder.glob(f"vg150/{name}")]
        return [plain_name(line) for file in files[:1] for _, line in read_lines(file)]

    classes = []
    for kind, most in (("object", objects), ("predicate", predicates)):
        kept = lines(f"{kind}_list.txt") or [name for name, _ in counts[kind].most_common(most)]
        groups = [line.split(",") for line in lines(f"{kind}_alias.txt")]
        aliases = {alias: first for first, *rest in groups if first in kept for alias in rest}
        classes.append(aliases | {name: name for name in kept})
    return classes
