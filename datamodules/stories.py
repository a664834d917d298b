"""A dataset that has stories as well as captions."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from datamodules.base import CaptionDataModule
from tuwen.console import note
from tuwen.data.records import SPLITS, Record
from tuwen.data.splits import check_splits
from tuwen.data.stories import PhotoSequence
from tuwen.data.training_photos import Identity, TrainingPhotos
from tuwen.errors import require
from tuwen.storage.stages import fingerprint
from tuwen.text.chinese import language_of


class StoryDataModule(CaptionDataModule):
    sequences: Mapping[str, list[PhotoSequence]] = MappingProxyType({})
    skipped_stories: dict[str, int]
    descriptions = "captioner"  # conf/data/vist.yaml explains it
    _has_photos, _has_descriptions = True, False  # what the held sequences were loaded with

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.without_photos: list[PhotoSequence] = []
        self._descriptions: Mapping[str, tuple[str, ...]] | None = None  # until they are asked for

    @abstractmethod
    def read_stories(self) -> list[PhotoSequence]: ...

    def read_descriptions(self) -> Mapping[str, tuple[str, ...]]:
        """By photo name, what people wrote of each photo on its own."""
        return {}

    def with_descriptions(self, sequences: Sequence[PhotoSequence]) -> list[PhotoSequence]:
        """Each photo has its descriptions, if any, as its captions."""
        if self._descriptions is None:
            self._descriptions = self.read_descriptions()
        return _with_captions(sequences, self._descriptions)

    def visual_genome(self) -> Path:
        """Where Visual Genome is looked for when no setting names it."""
        return self.root.resolve().parent / "visual-genome"

    def stories_of(
        self,
        splits: Sequence[str] = SPLITS,
        needs_photos: bool = True,
        needs_descriptions: bool = False,
    ) -> dict[str, list[PhotoSequence]]:
        """At least these splits, which are read once."""
        is_held = self.holds_stories and set(splits) <= self.sequences.keys()
        held = self._has_photos, self._has_descriptions
        if is_held and (needs_photos, needs_descriptions) == held:
            return dict(self.sequences)
        return self.load_stories(splits, needs_photos, needs_descriptions)

    def load_stories(
        self,
        splits: Sequence[str] = SPLITS,
        needs_photos: bool = True,
        needs_descriptions: bool = False,
    ) -> dict[str, list[PhotoSequence]]:
        """With `bad_files=skip`, a story goes when any of its photos is missing or broken."""
        every, self.holds_stories = _with_captions(self.read_stories(), {}), True
        self._has_photos, self._has_descriptions = needs_photos, needs_descriptions
        if self.language == "auto":
            self.language = language_of(text for sequence in every for text in sequence.references)
        choose = self._choose_described if needs_descriptions else self.choose
        kept = listed = choose(every, splits)
        if needs_photos:
            listed = self._with_checked_photos(listed)
            kept = {split: [*filter(_has_every_photo, found)] for split, found in listed.items()}
        self.sequences = kept
        whole = {sequence.id for sequence in kept.get("train", ())}
        lacking = [sequence for sequence in listed.get("train", ()) if sequence.id not in whole]
        self.without_photos = lacking if self.text_only else []
        self.skipped_stories = {s: _count(listed[s]) - _count(kept[s]) for s in splits}
        if any(self.skipped_stories.values()):
            counts = ", ".join(f"{_count(kept[s]):,} of {_count(listed[s]):,} {s}" for s in splits)
            note(f"Stories that have all their photos: {counts}.")
        if self.without_photos:
            note(f"The other {_count(lacking):,} training stories are learned from their text.")
        for split in splits:
            require(kept[split], f"The {split} split has no story with all its photos.")
        return kept

    def story_protocol(self, split: str) -> dict[str, Any]:
        protocol = self.protocol(split) | {"skipped_stories": self.skipped_stories[split]}
        return protocol | ({"descriptions": "by people"} if self._has_descriptions else {})

    def fingerprint(self) -> str:
        text_only = {"text_only": self.without_photos} if self.without_photos else {}
        splits = {**self.sequences, **text_only}.items()
        told = {split: sorted([s.id, *s.references] for s in found) for split, found in splits}
        names = {photo.name for _, found in splits for s in found for photo in s.photos}
        described = {k: v for k, v in (self._descriptions or {}).items() if k in names}
        return fingerprint([super().fingerprint(), told, *filter(None, [described])])

    def photo_ids(self, sequence: PhotoSequence) -> list[str]:
        """Other sets may use the same file names, so a photo is known by its sentence too."""
        names = [photo.name for photo in sequence.photos]
        return [fingerprint(pair) for s in sequence.stories for pair in zip(names, s, strict=True)]

    def identify(self, items: Sequence[Record | PhotoSequence]) -> list[Identity]:
        return [
            found._replace(ids=self.photo_ids(item)) if isinstance(item, PhotoSequence) else found
            for item, found in zip(items, super().identify(items), strict=True)
        ]

    def training_photos(self) -> TrainingPhotos:
        if not self.holds_stories:
            return super().training_photos()
        sequences = [*self.sequences.get("train", []), *self.without_photos]
        return TrainingPhotos.of(self.identify(sequences))

    def official_training_photos(self) -> TrainingPhotos:
        photos = super().official_training_photos()
        if not (self.has_official_split and self.holds_stories):
            return photos
        training = [sequence for sequence in self.read_stories() if sequence.split == "train"]
        return photos | TrainingPhotos.of(self.identify(training))

    def _choose_described(
        self, every: Sequence[PhotoSequence], splits: Sequence[str]
    ) -> dict[str, list[PhotoSequence]]:
        described = [s for s in self.with_descriptions(every) if s.is_described]
        require(described, f"{self.name} has no descriptions by people.\n{self.layout}")
        note(f"{_count(described):,} of {_count(every):,} stories have all their descriptions.")
        chosen = self.choose(described, splits)
        for split, sequences in chosen.items():
            require(sequences, f"The {split} split has no story with all its descriptions.")
        ids = {sequence.id for found in chosen.values() for sequence in found}
        others = defaultdict[str, list[str]](list)
        for sequence in every:
            if sequence.id not in ids:
                others[sequence.album] += sequence.references
        return {
            split: [replace(s, album_references=tuple(others[s.album])) for s in sequences]
            for split, sequences in chosen.items()
        }

    def _with_checked_photos(
        self, listed: dict[str, list[PhotoSequence]]
    ) -> dict[str, list[PhotoSequence]]:
        """Each photo that is readable gets its fingerprint."""
        photos = [
            replace(p, split=split, captions=())
            for split in listed
            for s in listed[split]
            for p in s.photos
        ]
        self.checked = check_splits(
            list(dict.fromkeys(photos)), list(listed), self.bad_files == "skip"
        )
        good = {photo.name: photo for photos in self.checked.records.values() for photo in photos}

        def checked(photo: Record) -> Record:
            return replace(good.get(photo.name, photo), captions=photo.captions)

        return {
            split: [replace(s, photos=tuple(map(checked, s.photos))) for s in sequences]
            for split, sequences in listed.items()
        }


def _with_captions(
    sequences: Sequence[PhotoSequence], by_name: Mapping[str, tuple[str, ...]]
) -> list[PhotoSequence]:
    """Any other captions go, or a model under test would take them for descriptions."""
    return [
        replace(s, photos=tuple(replace(p, captions=by_name.get(p.name, ())) for p in s.photos))
        for s in sequences
    ]


def _has_every_photo(sequence: PhotoSequence) -> bool:
    return all(photo.fingerprint for photo in sequence.photos)


def _count(sequences: Sequence[PhotoSequence]) -> int:
    return sum(len(sequence.stories) for sequence in sequences)
