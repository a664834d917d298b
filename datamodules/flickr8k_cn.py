"""Flickr8k-CN: Li, Lan, Dong and Liu 2016. Chinese captions for Flickr8k's photos."""

from pathlib import Path
from typing import Any

from datamodules.base import CaptionDataModule
from datamodules.flickr8k import PHOTO_FOLDERS
from tuwen.data.caption_files import read_numbered_lines
from tuwen.data.records import SPLITS, Record, group_by_photo
from tuwen.data.split_lists import split_by_lists
from tuwen.errors import require_choice

FILES = {
    "written": "flickr8kzhc.caption.txt",
    "baidu": "flickr8kzhb.caption.txt",
    "google": "flickr8kzhg.caption.txt",
    "human_translated": "flickr8kzhmtest.captions.txt",
}


class Flickr8kCNDataModule(CaptionDataModule):
    default_name, has_official_split = "flickr8k_cn", True
    layout = (
        "Get Flickr8k's photos (https://forms.illinois.edu/sec/1713398) and the folder data/ of "
        "https://github.com/li-xirong/flickr8kcn. Expected:\n"
        "  Flicker8k_Dataset/*.jpg\n"
        "  flickr8k-cn/flickr8kzhc.caption.txt and flickr8k{train,val,test}.txt"
    )

    def __init__(
        self, captions: str = "written", test_captions: str | None = None, **settings: Any
    ) -> None:
        super().__init__(**settings)
        require_choice("data.captions", captions, FILES)
        require_choice("data.test_captions", test_captions or captions, FILES)
        # People translated the test split only, so the other two keep the written captions.
        others = "written" if captions == "human_translated" else captions
        self.kinds = {"train": others, "val": others, "test": test_captions or captions}

    def read(self) -> list[Record]:
        photos = self.find(*PHOTO_FOLDERS)
        captioned = {
            kind: group_by_photo(
                read_numbered_lines(self._file(FILES[kind]), self.encoding), photos
            )
            for kind in sorted(set(self.kinds.values()))
        }
        lists = {split: self._file(f"flickr8k{split}.txt") for split in SPLITS}
        by_split = {split: captioned[kind] for split, kind in self.kinds.items()}
        return split_by_lists(by_split, lists)

    def protocol(self, split: str) -> dict[str, object]:
        return super().protocol(split) | {"captions": self.kinds[split]}

    def _file(self, name: str) -> Path:
        return self.find(f"flickr8k-cn/{name}", f"flickr8kcn/data/{name}", name)
