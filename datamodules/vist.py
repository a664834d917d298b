"""VIST: Huang et al. 2016. For a captioner, each photo's sentences are its captions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datamodules.stories import StoryDataModule
from tuwen.data.records import SPLITS, Record, Row, group_by_photo
from tuwen.data.stories import PhotoSequence, group_by_sequence
from tuwen.data.vist import vist_descriptions, vist_rows
from tuwen.errors import require_choice
from tuwen.storage.files import read_json
from tuwen.vision.photos import find_photos


class VistDataModule(StoryDataModule):
    default_name, has_official_split = "vist", True
    layout = (
        "`tuwen data fetch vist` gets it from https://visionandlanguage.net/VIST/. Expected:\n"
        "  sis/{train,val,test}.story-in-sequence.json\n"
        "  dii/{train,val,test}.description-in-isolation.json (for models that read descriptions)\n"
        "  images/{train,val,test}/PHOTO_ID.jpg (any folders under images/, any picture format)"
    )

    def __init__(
        self, text: str = "text", descriptions: str = "captioner", **settings: Any
    ) -> None:
        super().__init__(**settings)
        require_choice("data.text", text, ["text", "original_text"])
        require_choice("data.descriptions", descriptions, ["captioner", "people"])
        self.text, self.descriptions = text, descriptions

    def read(self) -> list[Record]:
        return [self._with_path(record) for record in group_by_photo(self._rows(), self.root)]

    def read_stories(self) -> list[PhotoSequence]:
        return [
            replace(sequence, photos=tuple(map(self._with_path, sequence.photos)))
            for sequence in group_by_sequence(self._rows(), self.root)
        ]

    def read_descriptions(self) -> dict[str, tuple[str, ...]]:
        rows: list[Row] = []
        for name in (f"{split}.description-in-isolation.json" for split in SPLITS):
            if file := self.find_optional(f"dii/{name}", name):
                rows += vist_descriptions(read_json(file, self.encoding), file, self.text)
        return {photo.name: photo.captions for photo in group_by_photo(rows, self.root)}

    def protocol(self, split: str) -> dict[str, object]:
        return super().protocol(split) | {"text": self.text}

    def photo_ids(self, sequence: PhotoSequence) -> list[str]:
        return [f"flickr:{photo.name}" for photo in sequence.photos]

    def _rows(self) -> Iterator[Row]:
        for split in SPLITS:
            file = self.find(
                f"sis/{split}.story-in-sequence.json", f"{split}.story-in-sequence.json"
            )
            yield from vist_rows(read_json(file, self.encoding), file, split, self.text)

    @cached_property
    def _photos(self) -> dict[str, Path]:
        return {path.stem: path for path in find_photos(self.find_optional("images") or self.root)}

    def _with_path(self, photo: Record) -> Record:
        return replace(
            photo, path=self._photos.get(photo.name, self.root / "images" / f"{photo.name}.jpg")
        )
