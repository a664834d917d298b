"""Photo sequences and the stories that people told of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from tuwen.data.records import Record, Row, split_named
from tuwen.errors import require
from tuwen.text.chinese import has_han

MAX_PHOTOS = 10


@dataclass(frozen=True)
class PhotoSequence:
    album: str
    photos: tuple[Record, ...]  # their captions are people's descriptions, if those were asked for
    stories: tuple[tuple[str, ...], ...]  # each has a sentence for each photo
    split: str | None = None
    # The album's stories of sequences that a test on descriptions leaves out. They count in its scores.
    album_references: tuple[str, ...] = ()

    @property
    def is_described(self) -> bool:
        return all(photo.captions for photo in self.photos)

    @property
    def id(self) -> str:
        return sequence_id(photo.name for photo in self.photos)

    @property
    def references(self) -> tuple[str, ...]:
        return tuple(join_sentences(story) for story in self.stories)


def stories_in(sequences: Iterable[PhotoSequence]) -> list[tuple[str, ...]]:
    return [story for sequence in sequences for story in sequence.stories]


def require_story_length(photos: int) -> None:
    require(1 <= photos <= MAX_PHOTOS, f"A story takes 1 to {MAX_PHOTOS} photos, not {photos}.")


def sequence_id(names: Iterable[str]) -> str:
    return "+".join(names)


def join_sentences(sentences: Sequence[str]) -> str:
    return ("" if all(map(has_han, sentences)) else " ").join(sentences)


def group_by_sequence(rows: Iterable[Row], folder: Path) -> list[PhotoSequence]:
    """Sorted by photo names. A sequence with no album is an album of its own."""
    stories: dict[tuple[str, str], dict[int, Row]] = {}
    for row in rows:
        require(
            row.story and row.order,
            f"{row.place} needs a story and an order. Stories have the columns "
            "story,order,image,caption: a row for each photo, with its sentence.",
        )
        order = re.fullmatch(r"(\d+)(\.0*)?", str(row.order))
        require(order, f"{row.place}: the order {row.order!r} is not a whole number.")
        require(row.caption.strip(), f"{row.place}: {row.image} has an empty sentence. Fill it.")
        # A Chinese keyboard types digits at full width.
        steps = stories.setdefault((row.album or "", normalize("NFKC", str(row.story))), {})
        require(
            steps.setdefault(int(float(str(row.order))), row) is row,
            f"{row.place}: story {row.story} has the order {row.order} twice.",
        )
    sequences: dict[tuple[str, ...], PhotoSequence] = {}
    for steps in stories.values():
        new = _sequence([steps[order] for order in sorted(steps)], folder)
        names = tuple(photo.name for photo in new.photos)
        if known := sequences.get(names):
            require(
                known.split == new.split,
                f"{steps[min(steps)].place}: stories of the photos {new.id} are in two splits.",
            )
            stories_of_both = tuple(sorted(known.stories + new.stories))
            new = replace(new, album=min(known.album, new.album), stories=stories_of_both)
        sequences[names] = new
    return [sequences[names] for names in sorted(sequences)]


def _sequence(rows: Sequence[Row], folder: Path) -> PhotoSequence:
    first, splits = rows[0], {split_named(row) for row in rows} - {None}
    require(len(splits) <= 1, f"{first.place}: story {first.story} is in two splits. Give it one.")
    require(
        len(rows) <= MAX_PHOTOS,
        f"{first.place}: story {first.story} has {len(rows)} photos; the limit is {MAX_PHOTOS}.",
    )
    photos = tuple(Record(row.image, folder / (row.stored or row.image), ()) for row in rows)
    sentences = tuple(" ".join(row.caption.split()) for row in rows)
    album = first.album or sequence_id(row.image for row in rows)
    return PhotoSequence(album, photos, (sentences,), next(iter(splits), None))
