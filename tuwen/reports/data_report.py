"""A dataset's survey as text or a page, and some of its photos with their captions."""

import random
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from PIL import ImageOps

from tuwen.console import note
from tuwen.data.records import SPLITS, Record
from tuwen.data.survey import Survey
from tuwen.errors import listing
from tuwen.metrics.pairing import locate_photos
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.reports.rendering import data_url, render_page
from tuwen.reports.tables.formats import aligned
from tuwen.storage.files import atomically, write_text
from tuwen.vision.photos import BadPhotoError, load_thumbnail

HEADER = ["split", "photos", "captions", "fewest words", "median", "most", "unknown words, %"]
PER_SPLIT, TILE = 16, 160  # photos on the contact sheet, and their side
MAX_LISTED, MAX_THUMBNAILS = 10, 500  # of each kind of fault
NAME_CHARACTERS = 40  # only the end of a name is shown, to leave room for the caption
BAD, SHARED = "Missing or broken photos", "Photos in more than one split"
UNCAPTIONED, UNREAD = "Photos with no .txt", "Rows that cannot be read"
EMPTY = "Splits with no readable photo"
PURPOSES = {"train": "to learn from", "val": "to choose its best epoch", "test": "for its scores"}


class _Fault(NamedTuple):
    name: str
    lines: list[str]
    path: Path | None


def survey_text(survey: Survey) -> str:
    faults: dict[str, Sequence[str]] = {
        BAD: [f"{path}: {why}" for path, why in survey.bad_photos.items()],
        SHARED: [*map(_describe_copies, survey.shared_photos)],
    }
    if survey.empty_splits:
        faults[EMPTY] = _describe_empty_splits(survey)
    if survey.bad_rows:
        faults[UNREAD] = survey.bad_rows
    if survey.uncaptioned_names:
        faults[UNCAPTIONED] = survey.uncaptioned_names
    lines = [aligned(_statistics(survey)), "", _vocabulary(survey)]
    for title, items in faults.items():
        lines.append(f"{title}: {len(items):,}\n{listing(items, MAX_LISTED)}".rstrip())
    if any(len(items) > MAX_LISTED for items in faults.values()):
        lines += ["", "Add --page faults.html or --json to see them all."]
    return "\n".join(lines)


def write_data_page(survey: Survey, records: Sequence[Record], root: Path, file: Path) -> None:
    by_path, by_name = {str(r.path): r for r in records}, {r.name: r for r in records}
    names = survey.uncaptioned_names
    uncaptioned = locate_photos(names, root) if names else {}
    faults = {
        BAD: [
            _Fault(by_path[path].name, [why, *by_path[path].captions[:1]], Path(path))
            for path, why in survey.bad_photos.items()
        ],
        SHARED: [
            _Fault(_describe_copies(each), [], by_name[next(iter(each.values()))[0]].path)
            for each in survey.shared_photos
        ],
        UNCAPTIONED: [_Fault(name, [], uncaptioned.get(name)) for name in names],
    }
    cards = {
        title: [(fault, n < MAX_THUMBNAILS and _picture(fault.path)) for n, fault in enumerate(own)]
        for title, own in faults.items()
    }
    page = render_page(
        "data.html",
        title=f"Check of {root.name}",
        figures=_statistics(survey),
        vocabulary=_vocabulary(survey),
        cards=cards,
        empty={EMPTY: _describe_empty_splits(survey)},
        rows={UNREAD: survey.bad_rows},
    )
    write_text(file, page, replace=False)


def _picture(path: Path | None) -> str | None:
    try:
        return data_url(load_thumbnail(path, TILE)) if path else None
    except BadPhotoError:
        return None


def _describe_empty_splits(survey: Survey) -> list[str]:
    return [
        f"{split}: a run needs it {PURPOSES[split]}. Give it some photos. A folder of your own "
        "that names no splits at all is divided for you."
        for split in survey.empty_splits
    ]


def _describe_copies(names_by_split: dict[str, list[str]]) -> str:
    return " = ".join(
        f"{name} ({split})" for split, names in names_by_split.items() for name in names
    )


def _statistics(survey: Survey) -> list[list[str]]:
    rows = ([name, *map(_format_number, astuple(split))] for name, split in survey.splits.items())
    return [HEADER, *rows]


def _vocabulary(survey: Survey) -> str:
    return f"Vocabulary: {survey.vocabulary:,} words ({survey.language}, {survey.tokenizer})"


def _format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}".removesuffix(".0")


def save_data_sheet(records: Sequence[Record], file: Path) -> None:
    if not records:
        return note("No photo is readable, so there is no contact sheet.")
    splits = ([record for record in records if record.split == split] for split in SPLITS)
    shown = [r for each in splits for r in random.Random(0).sample(each, min(PER_SPLIT, len(each)))]
    pictures = [
        ImageOps.pad(load_thumbnail(r.path, TILE), (TILE, TILE), color="white") for r in shown
    ]
    with atomically(file, replace=False) as partial:
        labels = [f"{r.name[-NAME_CHARACTERS:]} ({r.split}): {r.captions[0]}" for r in shown]
        contact_sheet(pictures, labels).save(partial)
