"""Pairing candidates with references, which may name one photo by id, file name or path."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

from tuwen.console import note
from tuwen.data.records import Row
from tuwen.errors import listing, require
from tuwen.vision.photo_names import coco_number, name_forms
from tuwen.vision.photos import find_photos

MIN_PHOTOS, MIN_OVERLAP_RATIO = 10, 1.05  # for telling a true pairing from a chance one


def reference_names(candidates: Sequence[Row], references: Sequence[Row]) -> list[str]:
    """The references' name for each candidate's photo, or its own name if none matches."""
    whole = {normalize("NFC", row.image): row.image for row in references}
    ids = {
        str(number): own for name, own in whole.items() if (number := coco_number(name)) is not None
    }
    ids |= {row.id: row.image for row in references if row.id}
    shortened: dict[str, set[str]] = {}
    for name, own in whole.items():
        for form in name_forms(name):
            shortened.setdefault(form, set()).add(own)

    def match(row: Row) -> str:
        name = normalize("NFC", row.image)
        if own := whole.get(name) or ids.get(name):
            return own
        if coco_number(name) is None and (own := whole.get(row.id or "")):  # it has only ids
            return own
        # One name must be the end of the other: cats/1.jpg is not dogs/1.jpg.
        if own := next((whole[form] for form in name_forms(name) if form in whole), None):
            return own
        if found := shortened.get(next(name_forms(name))):
            require(len(found) == 1, f"{row.place}: {name} may be any of\n{listing(sorted(found))}")
            return next(iter(found))
        if own := ids.get(str(coco_number(name))):
            return own
        # An id may be a row's number, so it decides only where no file's name says otherwise.
        own = ids.get(row.id or "") or whole.get(row.id or "")
        return own if own and (own == row.id or _file_name(own) == _file_name(name)) else row.image

    return [match(row) for row in candidates]


def locate_photos(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """The file under `folder` for each name or id that matches one."""
    require(folder.is_dir(), f"--photos {folder} is not a folder.")
    paths = {str(path.absolute()): path for path in find_photos(folder)}
    present = [Row(path, "", str(folder)) for path in paths]
    matches = reference_names([Row(name, "", f"--photos {folder}") for name in names], present)
    return {name: paths[own] for name, own in zip(names, matches, strict=True) if own in paths}


def warn_if_mispaired(
    references: Mapping[str, Sequence[str]], candidates: Mapping[str, str]
) -> None:
    """Warn of two mistakes that still give a plausible score: a wrong field, and wrong ids."""
    if not any(text.strip() for text in candidates.values()):
        return  # the scorer warns of this
    copies = sum(text in references[name] for name, text in candidates.items())
    if copies > 0.9 * len(candidates):
        note(
            f"Warning: {copies:,} of {len(candidates):,} candidates are one of their own "
            "references. Check that the file and its field are the model's."
        )
    names = sorted(candidates)
    generated = [_word_set(candidates[name]) for name in names]
    truth = [_word_set(" ".join(references[name])) for name in names]
    if len(names) < MIN_PHOTOS or len(set(map(frozenset, generated))) < len(names) / 2:
        return
    own, *others = (
        sum(len(words & truth[(row + shift) % len(names)]) for row, words in enumerate(generated))
        for shift in range(MIN_PHOTOS)
    )
    if own <= MIN_OVERLAP_RATIO * sum(others) / len(others):
        note(
            "Warning: the candidates fit their own references no better than other photos'. "
            "Check that both files mean the same photo by each id."
        )


def _file_name(name: str) -> str:
    return re.split(r"[/\\]", normalize("NFC", name))[-1]


def _word_set(text: str) -> set[str]:
    """Latin words, and any other script's letters."""
    return set(re.findall(r"[a-z]+|\w", text.lower()))
