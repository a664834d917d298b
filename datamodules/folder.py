"""The user's own photos, with a file of captions or a `.txt` beside each photo."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.stories import StoryDataModule
from tuwen.console import note
from tuwen.data.caption_files import read_caption_file
from tuwen.data.fields import Named
from tuwen.data.photo_folder import located, side_captions, unlisted_neighbours
from tuwen.data.records import (
    SPLIT_NAMES,
    SPLITS,
    PhotoColumns,
    Record,
    Row,
    group_by_photo,
    split_by_name,
)
from tuwen.data.shards import shards_of, whole_of
from tuwen.data.stored_photos import named_apart
from tuwen.data.stories import PhotoSequence, group_by_sequence
from tuwen.data.workbooks import WORKBOOKS
from tuwen.errors import UserError, listing, require

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", *WORKBOOKS)
CAPTION_FILES = [
    *(f"captions.{suffix}" for suffix in ("csv", "tsv", "jsonl", "json", "txt")),
    *("metadata.csv", "metadata.jsonl", "metadata.parquet", "annotations.json"),
]
GIVEN = "given with the data"
_SHARD = re.compile(r"(?P<split>\w+)-\d+-of-\d+.*\.parquet")  # as Hugging Face names them


class FolderDataModule(StoryDataModule):
    default_name = "folder"
    layout = (
        "Expected photos, and one of: captions.csv (columns image,caption and optionally split), "
        "captions.jsonl, captions.json (COCO), Hugging Face's Parquet files, or a .txt beside each "
        "photo. "
        "data.captions=FILE names another file."
    )

    def __init__(
        self,
        captions: str | None = None,
        images: str | None = None,
        val_share: float = 0.1,
        test_share: float = 0.1,
        fields: Named | None = None,
        question: str | Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require(settings.get("root"), f"data=folder needs data.root=PATH.\n{self.layout}")
        require(
            val_share > 0 and test_share > 0 and val_share + test_share < 1,
            "data.val_share and data.test_share must be above 0, and together below 1.",
        )
        self.captions, self.images, self.fields = captions, images, fields
        self.val_share, self.test_share = val_share, test_share
        self.question = question
        self._columns: dict[str, PhotoColumns] = {}
        self._stored: dict[str, str] = {}  # the file of each photo that was unpacked

    def read(self) -> list[Record]:
        records = sorted(group_by_photo(self._rows(), self.root), key=lambda record: record.name)
        records = [replace(each, columns=self._columns.get(each.name, {})) for each in records]
        return self._divided(records, "photos")

    def read_stories(self) -> list[PhotoSequence]:
        """Without a split, whole albums are divided, since their stories share photos."""
        sequences = group_by_sequence(self._rows(), self.root)
        if all(sequence.split for sequence in sequences):
            self.split_source = GIVEN
            return sequences
        albums = {s.album: Record(s.album, self.root, (), s.split) for s in sequences}
        splits = {
            album.name: album.split for album in self._divided(list(albums.values()), "albums")
        }
        return [
            sequence if sequence.split else _drawn(sequence, splits[sequence.album])
            for sequence in sequences
        ]

    def _rows(self) -> list[Row]:
        require(self.root.is_dir(), f"data.root, {self.root}, is not a folder.\n{self.layout}")
        self.bad_rows = []
        rows = self._found_rows()
        in_folders = [row._replace(split=_split_folder(row.image)) for row in rows]
        has_folders = len({row.split for row in in_folders} - {None}) > 1
        return in_folders if has_folders and not any(row.split for row in rows) else rows

    def _divided(self, records: list[Record], unit: str) -> list[Record]:
        unassigned = [record.name for record in records if record.split is None]
        require(
            len(unassigned) in (0, len(records)),
            f"{self.root} gives no split for {len(unassigned):,} {unit}:\n"
            f"{listing(unassigned, 5)}\nGive one for each, or for none.",
        )
        self.split_source = GIVEN
        if unassigned:
            self.split_source = f"by name (val {self.val_share:g}, test {self.test_share:g})"
            records = split_by_name(records, self.val_share, self.test_share)
            counts = ", ".join(f"{sum(r.split == s for r in records):,} {s}" for s in SPLITS)
            note(f"No split is given, so the {unit} are divided by name: {counts}.")
        return records

    def _captions_file(self, within: str = "") -> Path | None:
        found = [path for name in CAPTION_FILES if (path := self._whole(within + name))]
        others = (self.find_optional(f"{within}captions{s}") for s in (*WORKBOOKS, ".parquet"))
        return self._the_only(found or [*filter(None, others)])

    def _whole(self, name: str) -> Path | None:
        """The file of this name, or the name if it stands for `tuwen caption`'s shards."""
        return self.find_optional(name) or (
            self.root / name if shards_of(self.root / name) else None
        )

    def _the_only(self, files: list[Path]) -> Path | None:
        require(
            len(files) <= 1,
            f"{self.root} has several files of captions:\n{listing([f.name for f in files])}\n"
            "Choose one with data.captions=FILE.",
        )
        return files[0] if files else None

    def _found_rows(self) -> list[Row]:
        if self.captions:
            return self._rows_of(self.root / Path(self.captions).expanduser())
        if file := self._captions_file():
            return self._rows_of_all({file: None})
        splits = [p.name for p in sorted(self.root.iterdir()) if p.name.lower() in SPLIT_NAMES]
        if files := [file for split in splits if (file := self._captions_file(f"{split}/"))]:
            return self._rows_of_all({file: file.parent.name for file in files})
        folder = self.root / Path(self.images or ".").expanduser()
        beside = dict(side_captions(folder, self.encoding))
        if any(beside.values()):
            self._name_unread(self._tables())
            self.leave_out_uncaptioned([name for name in beside if not beside[name]], "in a .txt")
            return located([row for rows in beside.values() for row in rows], [folder], self.root)
        if shards := self._shards():
            return self._rows_of_all(shards)
        if file := self._the_only([path for path in self._tables() if path.parent == self.root]):
            return self._rows_of_all({file: None})
        raise UserError(f"{self.root} has no captions.\n{self.layout}")

    def _tables(self) -> list[Path]:
        """Files that may hold captions: in the root, in a split's folder, or named as shards."""
        visible = "[!.~]*"  # Excel keeps ~$name beside an open workbook
        splits = [path for path in self.root.iterdir() if path.name.lower() in SPLIT_NAMES]
        found = [path for folder in (self.root, *splits) for path in folder.glob(visible)]
        found = [p for p in found if p.suffix.lower() in SUFFIXES or p.name in CAPTION_FILES]
        shards = (p for p in self.root.glob(f"{visible}/*.parquet") if _SHARD.fullmatch(p.name))
        return sorted({*map(whole_of, found), *shards})

    def _shards(self) -> dict[Path, str | None]:
        """With each one's split. A set that is all in one split has none."""
        splits = {p: match["split"] for p in self._tables() if (match := _SHARD.fullmatch(p.name))}
        folders = sorted({p.parent for p in splits if p.parent.name.lower() not in SPLIT_NAMES})
        require(
            len(folders) <= 1,
            f"{self.root} has several sets of Parquet files:\n{listing(folders)}\n"
            "Choose one with data.root=FOLDER.",
        )
        return {**splits} if len(set(splits.values())) > 1 else dict.fromkeys(splits)

    def _rows_of_all(self, splits: dict[Path, str | None]) -> list[Row]:
        """Of files that the user did not name, each with its split."""
        rows = [row for file, split in splits.items() for row in self._rows_of(file, split)]
        others, texts = unlisted_neighbours({self.root / r.image for r in rows if not r.stored})
        self._name_unread([path for path in (*self._tables(), *texts) if path not in splits])
        if others:
            note(f"{len(others):,} other photos, such as {others[0]}, have no caption to use.")
        return rows

    def _name_unread(self, files: Sequence[Path]) -> None:
        if files:
            names = listing([os.path.relpath(file, self.root) for file in files], 5)
            note(f"These files are not read:\n{names}\ndata.captions=FILE chooses the captions.")

    def _rows_of(self, file: Path, split: str | None = None) -> list[Row]:
        usual = [*filter(None, map(self.find_optional, ["images", "photos"]))]
        others = [path for path in self.root.glob("[!._]*") if path.is_dir()]
        folders = [self.root, *(usual or others * (len(others) == 1))]
        if self.images:
            folders = [self.root / Path(self.images).expanduser()]
        skips = self.bad_files == "skip"
        reading = read_caption_file(file, self.encoding, self.fields, skips, self.question, True)
        require(
            reading.questions or self.question is None,
            f"{file} has no questions for data.question to choose among. Remove that setting.",
        )
        reading.announce()
        self.bad_rows += reading.faults
        own_folder = file.parent if file.parent.name == split else None
        rows = located(reading.rows, folders, self.root, own_folder)
        rows = [named_apart(row, self._stored) for row in rows]
        columns, names = reading.columns(), zip(reading.rows, rows, strict=True)
        self._columns |= {row.image: columns.get(given.image, {}) for given, row in names}
        return [row if row.split or not split else row._replace(split=split) for row in rows]


def _drawn(sequence: PhotoSequence, split: str | None) -> PhotoSequence:
    photos = tuple(replace(photo, is_split_by_name=True) for photo in sequence.photos)
    return replace(sequence, photos=photos, split=split)


def _split_folder(name: str) -> str | None:
    return next((p for p in reversed(Path(name).parts[:-1]) if p.lower() in SPLIT_NAMES), None)
