"""Files -> records -> batches. A dataset's own class says only how to read its files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from tuwen.console import note
from tuwen.data.copies import Item, hashes_of, photos_in, with_copies_together
from tuwen.data.records import SPLITS, Record
from tuwen.data.sentences import read_sentences
from tuwen.data.splits import CheckedSplits, check_splits
from tuwen.data.stories import PhotoSequence
from tuwen.data.training_photos import NONE, Identity, TrainingPhotos
from tuwen.errors import UserError, listing, require, require_choice, require_counts
from tuwen.hardware import loader_workers
from tuwen.storage.stages import fingerprint
from tuwen.text.chinese import language_of


class CaptionDataModule(LightningDataModule, ABC):
    """conf/data/_defaults.yaml explains the settings."""

    default_name = ""  # in a score's protocol
    layout = ""  # where to get the dataset and how to arrange it, for error messages
    has_official_split = False  # a published one is scored as it is, even where it has copies

    def __init__(
        self,
        name: str | None = None,
        root: str | Path | None = None,
        language: str = "auto",
        encoding: str = "utf-8",
        bad_files: str = "error",
        batch_size: int = 32,
        batch_unit: str = "caption",
        eval_batch_size: int = 32,
        num_workers: int | str = "auto",
        augment: bool = True,
        max_photos: int | None = None,
        overfit: bool = False,
        group_copies: bool = True,
        seen_photos: str = "error",
        sentences: str | Path | None = None,
        text_only: bool = False,
    ) -> None:
        super().__init__()
        require_choice("data.language", language, ["auto", "en", "zh"])
        require_choice("data.bad_files", bad_files, ["error", "skip"])
        require_choice("data.batch_unit", batch_unit, ["caption", "photo"])
        require_choice("data.seen_photos", seen_photos, ["error", "skip", "score"])
        require_counts(batch_size=batch_size, eval_batch_size=eval_batch_size)
        workers: Any = loader_workers() if num_workers == "auto" else num_workers
        require_counts(0, num_workers=workers)
        require_counts(max_photos=1 if max_photos is None else max_photos)
        self.name: str = name or self.default_name or type(self).__name__
        self.root = Path(str(root or ".")).expanduser().absolute()
        self.language, self.encoding, self.bad_files = language, encoding, bad_files
        self.batch_size, self.batch_unit = batch_size, batch_unit
        self.eval_batch_size, self.num_workers = eval_batch_size, int(workers)
        self.augment, self.max_photos, self.overfit = augment, max_photos, overfit
        self.group_copies, self.seen_photos = group_copies, "score" if overfit else seen_photos
        self.sentences = Path(str(sentences)).expanduser().absolute() if sentences else None
        self.text_only, self.captions_without_photos = text_only, list[Record]()
        self.split_source, self.uncaptioned = "official", 0
        self.uncaptioned_names: Sequence[str] = ()
        self.bad_rows: list[str] = []  # what is wrong with each row that was skipped
        self.checked = CheckedSplits({}, {})
        self.holds_stories = False  # `checked` holds the photos of stories, with no captions

    @abstractmethod
    def read(self) -> list[Record]:
        """Every photo with its captions. Those with no split are left out."""

    def find(self, *names: str) -> Path:
        """The first of these that is under the root."""
        if found := self.find_optional(*names):
            return found
        fault = f"has no {' or '.join(names)}" if self.root.is_dir() else "is not a folder"
        raise UserError(
            f"{self.root} {fault}. Set data.root to the dataset's folder.\n{self.layout}"
        )

    def find_optional(self, *names: str) -> Path | None:
        """Letter case is ignored, as it is on the Windows or macOS disk that a set came from."""
        patterns = (
            "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in n) for n in names
        )
        return next(
            (path for pattern in patterns for path in sorted(self.root.glob(pattern))), None
        )

    def leave_out_uncaptioned(self, names: Sequence[str], where: str) -> None:
        self.uncaptioned, self.uncaptioned_names = len(names), names
        if names:
            summary = f"{len(names):,} photos have no caption {where}:\n{listing(names)}\n"
            require(self.bad_files == "skip", f"{summary}Write them, or set data.bad_files=skip.")
            note(f"{summary}They are left out.")

    def setup(self, stage: str | None = None) -> None:
        """Under a trainer, the module's task asks for what it needs: captions or stories."""
        if self.trainer is None:
            self.photos_of()

    def photos_of(self, splits: Sequence[str] = SPLITS) -> dict[str, list[Record]]:
        """At least these splits, which are read once."""
        is_held = not self.holds_stories and set(splits) <= self.checked.records.keys()
        return self.checked.records if is_held else self.load(splits)

    def load(self, splits: Sequence[str] = SPLITS) -> dict[str, list[Record]]:
        """Read the dataset and check every photo of these splits."""
        records, self.holds_stories = self.read(), False
        if self.language == "auto":
            self.language = language_of(text for record in records for text in record.captions)
        chosen = [record for records in self.choose(records, splits).values() for record in records]
        may_be_empty = ["train"] if self.sentences or self.text_only else []
        self.checked = check_splits(chosen, splits, self.bad_files == "skip", may_be_empty)
        if "train" in splits:
            self.captions_without_photos = self._without_photos(chosen, records)
        return self.checked.records

    def _without_photos(self, chosen: Sequence[Record], every: Sequence[Record]) -> list[Record]:
        """Training captions whose photos are missing, and the lines of `sentences`."""
        present = {record.name for record in self.checked.records["train"]}
        missing = [r for r in chosen if r.split == "train" and r.name not in present]
        found = missing if self.text_only else []
        if self.sentences:
            references = [text for r in every if r.split in ("val", "test") for text in r.captions]
            lines = read_sentences(self.sentences, self.encoding, references)
            require(
                language_of(line.captions[0] for line in lines) == language_of(references),
                f"Of {self.sentences} and the photos' captions, only one is in Chinese. Give both "
                "in the language that the model is to write.",
            )
            found += lines
        require(found or present, "The train split has neither photos nor captions. Give it some.")
        return found

    def choose(self, items: Sequence[Item], splits: Sequence[str]) -> dict[str, list[Item]]:
        """The items of each split, as `max_photos` and `overfit` have it. "all" takes every one."""
        if self.overfit:
            self.split_source = "the training photos (data.overfit)"
        by_name = {str(item.split) for item in items if photos_in(item)[0].is_split_by_name}
        is_affected = self.overfit or "all" in splits or not by_name.isdisjoint(splits)
        if self.group_copies and is_affected:  # grouping decodes every photo that is split by name
            items = with_copies_together(items)
        return {
            split: [
                replace(item, split=split)
                for item in items
                if split == "all" or item.split == ("train" if self.overfit else split)
            ][: self.max_photos]
            for split in splits
        }

    def protocol(self, split: str) -> dict[str, Any]:
        protocol: dict[str, Any] = {
            "dataset": self.name,
            "split": split,
            "split_source": self.split_source,
        }
        protocol["skipped_photos"] = self.checked.skipped.get(split, 0)
        if self.uncaptioned:
            protocol["uncaptioned_photos"] = self.uncaptioned
        if self.bad_rows:
            protocol["skipped_rows"] = len(self.bad_rows)
        return protocol

    def fingerprint(self) -> str:
        """Of the photos and texts that were loaded, wherever they are kept."""
        splits = self.checked.records.items()
        texts = {s: sorted([r.key, *r.captions] for r in found) for s, found in splits}
        alone = sorted([*record.captions] for record in self.captions_without_photos)
        return fingerprint(texts | ({"without_photos": alone} if alone else {}))

    def identify(self, items: Sequence[Record | PhotoSequence]) -> list[Identity]:
        return [
            Identity([photo.perceptual_hash for photo in photos_in(item)], _caption_ids(item))
            for item in items
        ]

    def training_photos(self) -> TrainingPhotos:
        """Of the training split that was loaded."""
        hashes = [photo.perceptual_hash for photo in self.checked.records.get("train", [])]
        unseen = [
            record for record in self.captions_without_photos if record.path != self.sentences
        ]
        return TrainingPhotos.of([Identity(hashes), *self.identify(unseen)])

    def official_training_photos(self) -> TrainingPhotos:
        """Of the whole published training split, as far as its photos are here."""
        if not self.has_official_split:
            return NONE
        is_whole = "train" in self.checked.records and not self.max_photos
        photos = self.checked.records["train"] if is_whole else self.read()
        training = [photo for photo in photos if photo.split == "train"]
        return TrainingPhotos.of([Identity(hashes_of(training))])

    # A module encodes records into batches of its own. These loaders give the records themselves.

    def train_dataloader(self) -> DataLoader[Record]:
        return self._loader("train", self.batch_size)

    def val_dataloader(self) -> DataLoader[Record]:
        return self._loader("val", self.eval_batch_size)

    def test_dataloader(self) -> DataLoader[Record]:
        return self._loader("test", self.eval_batch_size)

    def _loader(self, split: str, batch_size: int) -> DataLoader[Record]:
        records = cast(Dataset[Record], self.photos_of()[split])
        return DataLoader(records, batch_size, shuffle=split == "train", collate_fn=list)


def _caption_ids(item: Record | PhotoSequence) -> list[str]:
    """A photo that is missing is known by its file's name together with a caption."""
    captions = item.captions if isinstance(item, Record) else ()
    return [fingerprint([photos_in(item)[0].path.stem, text])[:16] for text in captions]
