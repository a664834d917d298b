"""COCO-CN: Li et al. 2019. It has its own split, which overlaps Karpathy's."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.base import CaptionDataModule
from tuwen.data.caption_files import read_numbered_lines
from tuwen.data.records import SPLITS, Record, Row, group_by_photo
from tuwen.data.split_lists import split_by_lists
from tuwen.errors import require_choice

WRITTEN, TRANSLATED = "imageid.human-written-caption.txt", "imageid.manually-translated-caption.txt"
FILES = {"both": [WRITTEN, TRANSLATED], "written": [WRITTEN], "translated": [TRANSLATED]}


class CocoCNDataModule(CaptionDataModule):
    default_name, has_official_split = "coco_cn", True
    layout = (
        "`tuwen data fetch coco_cn` downloads it; see https://github.com/li-xirong/coco-cn. "
        "Expected:\n"
        "  train2014/*.jpg\n  val2014/*.jpg\n"
        f"  coco-cn-version1805v1.1/{WRITTEN}, {TRANSLATED} and coco-cn_{{train,val,test}}.txt"
    )

    def __init__(self, captions: str = "both", **settings: Any) -> None:
        super().__init__(**settings)
        require_choice("data.captions", captions, FILES)
        # People translated the test split only, so the other two keep the written captions.
        others = "written" if captions == "translated" else captions
        self.kinds = {"train": others, "val": others, "test": captions}

    def read(self) -> list[Record]:
        photos = self.find("val2014", "images/val2014").parent
        lists = {split: self._file(f"coco-cn_{split}.txt") for split in SPLITS}
        records = {
            split: group_by_photo(self._rows(kind), photos) for split, kind in self.kinds.items()
        }
        return [
            replace(record, path=photos / _folder(record.name) / f"{record.name}.jpg")
            for record in split_by_lists(records, lists)
        ]

    def protocol(self, split: str) -> dict[str, Any]:
        return super().protocol(split) | {"captions": self.kinds[split]}

    def _rows(self, kind: str) -> Iterator[Row]:
        for name in FILES[kind]:
            yield from read_numbered_lines(self._file(name), self.encoding)

    def _file(self, name: str) -> Path:
        return self.find(f"coco-cn-version1805v1.1/{name}", f"coco-cn/{name}", name)


def _folder(image_id: str) -> str:
    return "val2014" if "val2014" in image_id else "train2014"
