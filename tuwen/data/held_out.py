"""A dataset as one model may be scored on it: without the photos that the model trained on."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, TypeVar, cast

from tuwen.data.copies import Item
from tuwen.data.description import PhotoData, StoryData
from tuwen.data.records import SPLITS, Record
from tuwen.data.stories import PhotoSequence
from tuwen.data.training_photos import TrainingPhotos
from tuwen.errors import UserError, listing, require
from tuwen.storage.stages import fingerprint

Data = TypeVar("Data")


def held_out(data: Data, trained_on: TrainingPhotos, trains_here: bool = False) -> Data:
    """`trains_here` adds the data's own training split to what the model has trained on."""
    if not isinstance(data, PhotoData):
        return data
    return cast(Data, HeldOut(data, trained_on, trains_here))


class HeldOut:
    """Wraps a datamodule, and checks its evaluation splits for photos seen in training."""

    def __init__(self, data: PhotoData, trained_on: TrainingPhotos, trains_here: bool) -> None:
        self._data, self._trained_on, self._trains_here = data, trained_on, trains_here
        self._kept: dict[str, list[bool]] = {}
        self._notes: dict[str, dict[str, object]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_data"), name)

    def photos_of(self, splits: Sequence[str] = SPLITS) -> dict[str, list[Record]]:
        return self._unseen(self._data.photos_of(splits), splits, "photos")

    def stories_of(
        self,
        splits: Sequence[str] = SPLITS,
        needs_photos: bool = True,
        needs_descriptions: bool = False,
    ) -> dict[str, list[PhotoSequence]]:
        sequences = cast(StoryData, self._data).stories_of(splits, needs_photos, needs_descriptions)
        return self._unseen(sequences, splits, "photo sequences")

    def protocol(self, split: str) -> dict[str, object]:
        return self._data.protocol(split) | self._notes.get(split, {})

    def story_protocol(self, split: str) -> dict[str, object]:
        return cast(StoryData, self._data).story_protocol(split) | self._notes.get(split, {})

    def fingerprint(self) -> str:
        whole, cut = self._data.fingerprint(), {s: k for s, k in self._kept.items() if not all(k)}
        return fingerprint([whole, cut]) if cut else whole

    def _unseen(
        self, loaded: Mapping[str, list[Item]], splits: Sequence[str], unit: str
    ) -> dict[str, list[Item]]:
        unseen = {split: loaded[split] for split in splits}
        for split, items in unseen.items():
            if split != "train":
                if split not in self._kept:
                    self._kept[split] = self._keep_mask(items, split, unit)
                unseen[split] = list(compress(items, self._kept[split]))
        return unseen

    def _keep_mask(self, items: list[Item], split: str, unit: str) -> list[bool]:
        data, known = self._data, self._trained_on
        if self._trains_here:
            known |= data.training_photos()
        identities = data.identify(items)
        seen = leaked = known.contains(identities)
        if (
            any(seen) and split != "all"
        ):  # an official split stays as published, with the copies that it has
            published = data.official_training_photos().contains(identities)
            leaked = [
                is_seen and not is_own for is_seen, is_own in zip(seen, published, strict=True)
            ]

        facts: dict[str, object] = {} if known.is_complete else {"training_photos": "unknown"}
        kept = [True] * len(items)
        if any(leaked):
            fault = f"{sum(leaked):,} of the {len(items):,} {unit} of the {split} split"
            if data.seen_photos == "error":
                names = [i.name if isinstance(i, Record) else i.id for i in compress(items, leaked)]
                verb = "would train" if self._trains_here else "has trained"
                remedy = f"data.seen_photos=skip scores the other {leaked.count(False):,}."
                raise UserError(
                    f"The model {verb} on {fault}, or on copies of them:\n{listing(names, 5)}\n"
                    "Their scores would flatter it. "
                    + ("Score it on other photos." if all(leaked) else remedy)
                    + " If they only look alike, as screenshots may, add data.seen_photos=score."
                )
            if data.seen_photos == "skip":
                require(not all(leaked), f"The model has trained on {fault}. Use other photos.")
                kept = [not is_leaked for is_leaked in leaked]
            facts[f"seen_photos_{'scored' if all(kept) else 'skipped'}"] = sum(leaked)
        if copies := sum(compress(seen, kept)):
            facts["copies_of_training_photos"] = copies
        self._notes[split] = facts
        return kept
