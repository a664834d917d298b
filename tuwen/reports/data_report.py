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
SHOWN, TILE = 16, 160  # of each split
LISTED, PICTURED = 10, 500  # of each kind of fault
NAME_CHARACTERS = 40  # its last, so that the caption has room
BAD, SHARED = "Missing or broken photos", "Photos in more than one split"
UNCAPTIONED, UNREAD = "Photos with no .txt", "Rows that cannot be read"


class _Fault(NamedTuple):
    name: str
    lines: list[str]
    path: Path | None


def survey_text(survey: Survey) -> str:
    shared = [*map(_copies, survey.shared_photos)]
    faults = {
        BAD: [f"{path}: {why}" for path, why in survey.bad_photos.items()],
        SHARED: shared,
        **({UNREAD: [*survey.bad_rows]} if survey.bad_rows else {}),
        **({UNCAPTIONED: [*survey.uncaptioned_names]} if survey.uncaptioned_names else {}),
    }
    is_cut = any(len(of) > LISTED for of in faults.values())
    return "\n".join(
        [
            aligned(_figures(survey)),
            f"\n{_vocabulary(survey)}",
            *(
                f"{title}: {len(of):,}\n{listing(of, LISTED)}".rstrip()
                for title, of in faults.items()
            ),
            *["\nAdd --page faults.html or --json to see them all."] * is_cut,
        ]
    )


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
            _Fault(_copies(each), [], by_name[next(iter(each.values()))[0]].path)
            for each in survey.shared_photos
        ],
        UNCAPTIONED: [_Fault(name, [], uncaptioned.get(name)) for name in names],
    }
    cards = {
        title: [
            (fault, number < PICTURED and _picture(fault.path)) for number, fault in enumerate(of)
        ]
        for title, of in faults.items()
    }
    values: dict[str, object] = {
        "figures": _figures(survey),
        "vocabulary": _vocabulary(survey),
        "cards": cards,
    }
    values |= {"rows": {UNREAD: survey.bad_rows}, "title": f"Check of {root.name}"}
    write_text(file, render_page("data.html", **values), replace=False)


def _picture(path: Path | None) -> str | None:
    try:
        return data_url(load_thumbnail(path, TILE)) if path else None
    except BadPhotoError:
        return None


def _copies(names_by_split: dict[str, list[str]]) -> str:
    return " = ".join(
        f"{name} ({split})" for split, names in names_by_split.items() for name in names
    )


def _figures(survey: Survey) -> list[list[str]]:
    return [HEADER, *([name, *map(_figure, astuple(of))] for name, of in survey.splits.items())]


def _vocabulary(survey: Survey) -> str:
    return f"Vocabulary: {survey.vocabulary:,} words ({survey.language}, {survey.tokenizer})"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}".removesuffix(".0")


def save_data_sheet(records: Sequence[Record], file: Path) -> None:
    if not records:
        return note("No photo is readable, so there is no contact sheet.")
    splits = ([record for record in records if record.split == split] for split in SPLITS)
    shown = [r for each in splits for r in random.Random(0).sample(each, min(SHOWN, len(each)))]
    pictures = [
        ImageOps.pad(load_thumbnail(r.path, TILE), (TILE, TILE), color="white") for r in shown
    ]
    with atomically(file, replace=False) as partial:
        labels = [f"{r.name[-NAME_CHARACTERS:]} ({r.split}): {r.captions[0]}" for r in shown]
        contact_sheet(pictures, labels).save(partial)
