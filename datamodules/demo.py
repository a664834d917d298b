"""Generated shapes, which need no download."""

from dataclasses import replace
from typing import Any

from datamodules.base import CaptionDataModule
from tuwen.console import note
from tuwen.data.caption_files import read_captions
from tuwen.data.records import Record, group_by_photo
from tuwen.data.shapes import generate_shapes
from tuwen.errors import require, require_counts

SPLIT_CYCLE = ["train"] * 8 + ["val", "test"]


class DemoDataModule(CaptionDataModule):
    def __init__(self, photos: int = 1500, root: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        require_counts(len(SPLIT_CYCLE), photos=photos)
        require(
            root is None, "data.root needs a dataset too, such as data=folder or data=flickr8k."
        )
        self.photos, self.split_source = photos, "generated"

    def read(self) -> list[Record]:
        note(
            "Using the built-in demo data: generated shapes. For real photos, add "
            "data=flickr8k data.root=PATH, or data=folder data.root=PATH for your own."
        )
        folder = generate_shapes(self.photos)
        rows = read_captions(folder / ("zh.json" if self.language == "zh" else "en.json"))
        return [
            replace(record, split=SPLIT_CYCLE[number % len(SPLIT_CYCLE)])
            for number, record in enumerate(group_by_photo(rows, folder))
        ]
