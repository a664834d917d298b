"""COCO 2017. Its test photos have no public captions, so val2017 is the test split."""

from dataclasses import replace
from typing import Any

from datamodules.base import CaptionDataModule
from tuwen.data.caption_files import read_records
from tuwen.data.records import Record, split_by_name
from tuwen.errors import require


class Coco2017DataModule(CaptionDataModule):
    default_name, has_official_split = "coco2017", True
    layout = (
        "Get train2017.zip and val2017.zip from http://images.cocodataset.org/zips/, and "
        "http://images.cocodataset.org/annotations/annotations_trainval2017.zip. Expected:\n"
        "  annotations/captions_{train,val}2017.json\n  train2017/*.jpg\n  val2017/*.jpg"
    )

    def __init__(self, val_share: float = 0.04, **settings: Any) -> None:
        super().__init__(**settings)
        require(0 < val_share < 1, "data.val_share must be above 0 and below 1.")
        self.val_share = val_share
        self.split_source = f"val2017 is test; {val_share:g} of train2017, by name, is val"

    def read(self) -> list[Record]:
        divided = split_by_name(self._part("train2017"), self.val_share / 2, self.val_share / 2)
        return [
            *(replace(r, split="train" if r.split == "train" else "val") for r in divided),
            *(replace(record, split="test") for record in self._part("val2017")),
        ]

    def _part(self, name: str) -> list[Record]:
        file = self.find(f"annotations/captions_{name}.json")
        return read_records(file, self.find(name, f"images/{name}"), self.encoding)
