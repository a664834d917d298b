"""A file of candidates beside a file of references: exactly one candidate for each photo."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tuwen.data.caption_files import read_caption_file
from tuwen.data.fields import Named
from tuwen.data.records import PhotoColumns, Row
from tuwen.data.shards import files_of
from tuwen.data.stories import group_by_sequence
from tuwen.errors import listing, require
from tuwen.metrics.pairing import locate_photos, reference_names, warn_if_mispaired
from tuwen.metrics.photo_numbers import by_chosen_id, numbered_by
from tuwen.metrics.samples import Sample
from tuwen.vision.photos import PHOTO_SUFFIXES

_OUR_FILE_PREFIXES = {
    ".jsonl": (b'{"image": "', b'{"id": "'),
    ".csv": ("\ufeffimage,caption".encode(),),
}


@dataclass(frozen=True)
class Pairs:
    references: dict[str, list[str]]
    candidates: dict[str, str]
    candidate_names: dict[str, str]  # each photo's name in the candidates' file
    columns: dict[str, PhotoColumns]  # of both files
    protocol: dict[str, object] = field(default_factory=dict)
    albums: dict[str, str] | None = None  # of each photo sequence
    is_by_album: bool = False
    stored: dict[str, str] = field(default_factory=dict)  # cache files of embedded photos

    def samples(self, with_photos: bool, folder: Path | None) -> list[Sample]:
        photos = self._photos(folder) if with_photos else {}
        return [
            Sample(name, text, self.references[name], photos.get(name, []), self.columns[name])
            for name, text in self.candidates.items()
        ]

    def _photos(self, folder: Path | None) -> dict[str, list[Path]]:
        """With no folder, the candidates name their photos' paths, as `tuwen caption` does."""
        found = {name: Path(own) for name, own in self.candidate_names.items()}
        if folder:
            named = {name: self._file_name(name) for name in found}
            located = locate_photos([*named.values()], folder)
            found = {n: located.get(named[n], folder / path) for n, path in found.items()}
        found |= {name: Path(file) for name, file in self.stored.items()}
        missing = [name for name, path in found.items() if not path.is_file()]
        require(
            not missing,
            f"{len(missing):,} photos are not in {folder or 'the places named'}:\n"
            f"{listing(missing, 3)}\nName the folder that holds them with --photos.",
        )
        return {name: [path] for name, path in found.items()}

    def _file_name(self, name: str) -> str:
        """Where an id was chosen to name the photo, another field may have its file."""
        others = (value for values in self.columns[name].values() for value in values)
        files = {other for other in others if _is_a_file_name(other) and "://" not in other}
        known = [name, self.candidate_names[name], *(files if len(files) == 1 else ())]
        return next(filter(_is_a_file_name, known), self.candidate_names[name])


def read_pairs(
    references: Path | None,
    candidates: Path,
    subset: bool = False,
    encoding: str = "utf-8",
    stories: bool = False,
    reference_fields: Named | None = None,
    candidate_fields: Named | None = None,
    candidate_encoding: str | None = None,
    question: Sequence[str] | None = None,
    with_photos: bool = False,
) -> Pairs:
    """`encoding` does not apply to the files that tuwen wrote, which are always UTF-8."""
    rows, marked, protocol, columns = list[Row](), list[Row](), dict[str, object](), {}
    read, readings = partial(read_caption_file, question=question, unpack=with_photos), []
    if references:
        is_run_file = references.name == "references.json"
        own = "utf-8" if is_run_file and references.with_name("metrics.json").exists() else encoding
        readings.append(reading := read(references, own, reference_fields))
        reading.announce()
        rows, marked, columns = reading.rows, [row for _, row in reading.marked], reading.columns()
    own = candidate_encoding or ("utf-8" if is_our_output(candidates) else encoding)
    readings.append(reading := read(candidates, own, candidate_fields))
    reading.announce()
    given, given_columns = reading.rows, reading.columns()
    asked = sorted({text for each in readings for text in each.questions})
    require(asked or not question, "Neither file has questions for --question to choose among.")
    if references and (asked := sorted(filter(None, readings[0].questions))):
        protocol["question"] = " | ".join(asked)

    albums, is_by_album = None, False
    if rows and all(row.story and row.order for row in rows):  # a row for each sentence
        sequences = group_by_sequence(rows, Path())
        albums = {sequence.id: sequence.album for sequence in sequences}
        is_by_album = given[0].image in set(albums.values()) - albums.keys()
        require(stories or is_by_album, f"{references} holds stories. Add --stories.")
        rows = [
            Row(sequence.album if is_by_album else sequence.id, story, str(references))
            for sequence in sequences
            for story in sequence.references
        ]
    truth: dict[str, list[str]] = {} if references else {row.image: [] for row in given}
    for row in rows:
        require(row.caption.strip(), f"{row.place}: a reference is empty. Fill or remove it.")
        truth.setdefault(row.image, []).append(row.caption)

    renamed, chosen = given, {role for role, name in (reference_fields or {}).items() if name}
    if "id" in chosen:
        renamed = by_chosen_id(given, [*rows, *marked])
    elif not (albums or "image" in chosen) and (
        found := numbered_by(given, rows, columns, readings[0].photo_field)
    ):
        protocol["paired_by"], renamed = found
    names = reference_names(renamed, [*rows, *marked])
    unscored = {row.image for row in marked} - truth.keys()  # all their references are excluded
    _require_one_each(names, truth, unscored, subset, candidates, references)
    paired = {name: row for name, row in zip(names, given, strict=True) if name in truth}
    texts = {name: row.caption for name, row in paired.items()}
    answered = {name: truth[name] for name in paired}
    if references:
        warn_if_mispaired(answered, texts)
        protocol["dataset"] = references.name
    if marked:
        protocol["left_out"] = f"{len(marked)} references, all those of {len(unscored)} photos"
    if len(paired) < len(truth):
        protocol["subset"] = f"{len(paired)} of {len(truth)} photos"
    candidate_names = {name: row.image for name, row in paired.items()}
    merged: dict[str, PhotoColumns] = {
        name: given_columns.get(own, {}) | columns.get(name, {})
        for name, own in candidate_names.items()
    }
    stored = {row.image: row.stored for row in rows if row.stored and row.image in paired}
    stored |= {name: row.stored for name, row in paired.items() if row.stored}
    return Pairs(answered, texts, candidate_names, merged, protocol, albums, is_by_album, stored)


def is_our_output(file: Path) -> bool:
    for each in files_of(file):  # a shard may be empty
        with suppress(OSError), each.open("rb") as opened:
            if start := opened.read(32):
                return start.startswith(_OUR_FILE_PREFIXES.get(file.suffix.lower(), ()))
    return False


def _is_a_file_name(name: str) -> bool:
    return Path(name).suffix.lower() in PHOTO_SUFFIXES


def _require_one_each(
    names: Sequence[str],
    wanted: Collection[str],
    unscored: Collection[str],
    subset: bool,
    candidates: Path,
    references: Path | None,
) -> None:
    counts = Counter(names)
    faults = {
        "missing": [] if subset else [name for name in wanted if name not in counts],
        "extra (no reference)": [n for n in counts if n not in wanted and n not in unscored],
        "repeated": [name for name, count in counts.items() if count > 1],
    }
    found = [f"{len(ids):,} {fault}:\n{listing(ids, 3)}\n" for fault, ids in faults.items() if ids]
    require(
        not found,
        f"{candidates} must give one caption for each of the {len(wanted):,} photos in "
        f"{references or 'it'}, but has\n{''.join(found)}"
        + ("To score only the photos that it has, add --subset." if faults["missing"] else ""),
    )
