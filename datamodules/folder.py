"""The user's own photos, with a file of captions or a `.txt` beside each photo."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.stories import StoryDataModule
from tuwen.console import note
from tuwen.data.caption_files import read_captions
from tuwen.data.records import SPLIT_NAMES, SPLITS, Record, Row, group_by_photo, split_by_name
from tuwen.data.stories import PhotoSequence, group_by_sequence
from tuwen.errors import listing, require
from tuwen.storage.files import read_lines
from tuwen.vision.photos import find_photos

CAPTION_FILES = [
    *(f"captions.{suffix}" for suffix in ("csv", "tsv", "jsonl", "json", "txt")),
    *("metadata.csv", "metadata.jsonl", "annotations.json"),
]
GIVEN = "given with the data"


class FolderDataModule(StoryDataModule):
    default_name = "folder"
    layout = (
        "Expected photos, and one of: captions.csv (columns image,caption and optionally split), "
        "captions.jsonl, captions.json (COCO), or a .txt beside each photo. "
        "data.captions=FILE names another file."
    )

    def __init__(
        self,
        captions: str | None = None,
        images: str | None = None,
        val_share: float = 0.1,
        test_share: float = 0.1,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require(settings.get("root"), f"data=folder needs data.root=PATH.\n{self.layout}")
        require(
            val_share > 0 and test_share > 0 and val_share + test_share < 1,
            "data.val_share and data.test_share must be above 0, and together below 1.",
        )
        self.captions, self.images = captions, images
        self.val_share, self.test_share = val_share, test_share

    def read(self) -> list[Record]:
        records = sorted(group_by_photo(self._rows(), self.root), key=lambda record: record.name)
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
            replace(sequence, split=sequence.split or splits[sequence.album])
            for sequence in sequences
        ]

    def _rows(self) -> list[Row]:
        require(self.root.is_dir(), f"data.root, {self.root}, is not a folder.\n{self.layout}")
        file = self._captions_file()
        rows = self._located(
            read_captions(file, self.encoding) if file else list(self._sidecar_rows())
        )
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

    def _captions_file(self) -> Path | None:
        if self.captions:
            return self.root / Path(self.captions).expanduser()
        found = [path for name in CAPTION_FILES if (path := self.find_optional(name))]
        require(
            len(found) <= 1,
            f"{self.root} has several files of captions:\n{listing([f.name for f in found])}\n"
            "Choose one with data.captions=FILE.",
        )
        return found[0] if found else None

    def _located(self, rows: list[Row]) -> list[Row]:
        """Name each photo by its path from the root, so that two spellings of it are one photo."""
        folders = [self.root, *filter(None, map(self.find_optional, ["images", "photos"]))]
        if self.images:
            folders = [self.root / Path(self.images).expanduser()]

        def locate(name: str) -> str:
            places = [Path(os.path.normpath(f / name.replace("\\", "/"))) for f in folders]
            path = next((place for place in places if os.path.exists(place)), places[0])
            root = Path(os.path.normpath(self.root))
            return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

        names = {name: locate(name) for name in {row.image for row in rows}}
        return [row._replace(image=names[row.image]) for row in rows]

    def _sidecar_rows(self) -> Iterator[Row]:
        """Each line of `dog.txt` or `dog.jpg.txt` is a caption of `dog.jpg`."""
        folder = self.root / Path(self.images or ".").expanduser()
        photos, uncaptioned = find_photos(folder), []
        parents = {photo.parent for photo in photos}
        texts = {str(p).lower(): p for parent in parents for p in parent.glob("*.[tT][xX][tT]")}
        for photo in photos:
            names = (f"{photo}.txt".lower(), str(photo.with_suffix(".txt")).lower())
            file = next((texts[name] for name in names if name in texts), None)
            lines = list(read_lines(file, self.encoding)) if file else []
            name = photo.relative_to(folder).as_posix()
            uncaptioned += [] if lines else [name]
            yield from (Row(name, caption, place) for place, caption in lines)
        require(len(uncaptioned) < len(photos), f"{self.root} has no captions.\n{self.layout}")
        self.leave_out_uncaptioned(uncaptioned, "in a .txt")


def _split_folder(name: str) -> str | None:
    return next((p for p in reversed(Path(name).parts[:-1]) if p.lower() in SPLIT_NAMES), None)
