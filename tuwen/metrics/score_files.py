"""Scoring one file against another, which may name the same photo by id, file name or path."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tuwen.data.caption_files import read_captions
from tuwen.data.records import Row
from tuwen.data.stories import group_by_sequence
from tuwen.errors import listing, require
from tuwen.metrics.captions import SCORE_TITLES, Scores, score_captions
from tuwen.metrics.stories import score_stories
from tuwen.vision.photo_names import coco_number, name_forms


def score_files(
    references: Path,
    candidates: Path,
    tokenizer: str = "auto",
    subset: bool = False,
    encoding: str = "utf-8",
    meteor: bool = True,
    stories: bool = False,
) -> Scores:
    reference_rows, candidate_rows = (read_captions(f, encoding) for f in (references, candidates))
    albums, is_by_album = None, False
    if all(row.story and row.order for row in reference_rows):  # a row for each sentence
        require(stories, f"{references} holds stories. Add --stories.")
        sequences = group_by_sequence(reference_rows, Path())
        albums = {sequence.id: sequence.album for sequence in sequences}
        is_by_album = candidate_rows[0].image in set(albums.values()) - albums.keys()
        reference_rows = [
            Row(sequence.album if is_by_album else sequence.id, story, str(references))
            for sequence in sequences
            for story in sequence.references
        ]
    truth: dict[str, list[str]] = {}
    for row in reference_rows:
        require(row.caption.strip(), f"{row.place}: a reference is empty. Fill or remove it.")
        truth.setdefault(row.image, []).append(row.caption)

    names = _reference_names(candidate_rows, reference_rows)
    counts = Counter(names)
    faults = {
        "missing": [] if subset else [name for name in truth if name not in counts],
        "extra (no reference)": [name for name in counts if name not in truth],
        "repeated": [name for name, count in counts.items() if count > 1],
    }
    found = [f"{len(ids):,} {fault}:\n{listing(ids, 3)}\n" for fault, ids in faults.items() if ids]
    require(
        not found,
        f"{candidates} must give one caption for each of the {len(truth):,} photos in "
        f"{references}, but has\n{''.join(found)}"
        + ("To score only the photos that it has, add --subset." if faults["missing"] else ""),
    )
    guesses = {name: row.caption for name, row in zip(names, candidate_rows, strict=True)}
    answered = {name: truth[name] for name in guesses}
    if stories:
        scores = score_stories(
            answered, guesses, None if is_by_album else albums, tokenizer, meteor
        )
    else:
        scores = score_captions(answered, guesses, tokenizer, meteor)
    if is_by_album:
        for figures in (scores.values, scores.protocol["absent"]):
            figures.update(
                {f"album_{key}": figures.pop(key) for key in SCORE_TITLES if key in figures}
            )
    scores.protocol["dataset"] = references.name
    if len(guesses) < len(truth):
        scores.protocol["subset"] = f"{len(guesses)} of {len(truth)} photos"
    return scores


def _reference_names(candidates: Sequence[Row], references: Sequence[Row]) -> list[str]:
    """A candidate that matches no reference keeps its own name."""
    whole = {row.image: row.image for row in references}
    ids = {str(number): name for name in whole if (number := coco_number(name)) is not None}
    ids |= {row.id: row.image for row in references if row.id}
    shortened: dict[str, set[str]] = {}
    for name in whole:
        for form in name_forms(name):
            shortened.setdefault(form, set()).add(name)

    def match(row: Row) -> str:
        if name := whole.get(row.image) or ids.get(row.image) or ids.get(row.id or ""):
            return name
        # One name must be the end of the other: cats/1.jpg is not dogs/1.jpg.
        if name := next((whole[form] for form in name_forms(row.image) if form in whole), None):
            return name
        found = shortened.get(next(name_forms(row.image)), {row.image})
        require(
            len(found) == 1, f"{row.place}: {row.image} may be any of\n{listing(sorted(found))}"
        )
        return next(iter(found))

    return [match(row) for row in candidates]
