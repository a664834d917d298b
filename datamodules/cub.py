"""CUB-200-2011 (Wah et al. 2011) with the captions of Reed et al. 2016, in AttnGAN's layout."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import Any

from PIL import Image

from datamodules.base import CaptionDataModule
from tuwen.data.cub import BOX_REACH, TIGHT_REACH, crop_around, read_boxes, read_pickled_names
from tuwen.data.records import SPLITS, Record
from tuwen.errors import require, require_counts
from tuwen.storage.files import read_lines
from tuwen.vision.photos import Box


class CubDataModule(CaptionDataModule):
    default_name, has_official_split = "cub", True
    layout = (
        "Get https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz, and the captions "
        "and split through the README of https://github.com/taoxugit/AttnGAN. Expected:\n"
        "  CUB_200_2011/{images/,images.txt,bounding_boxes.txt}\n"
        "  text/CLASS/PHOTO.txt\n  {train,test}/filenames.pickle"
    )

    def __init__(
        self, val_classes: int = 15, crop: bool = True, tight_crop: bool = False, **settings: Any
    ) -> None:
        super().__init__(**settings)
        require_counts(val_classes=val_classes)
        self.val_classes, self.crop, self.tight_crop = val_classes, crop, tight_crop
        self.split_source = f"AttnGAN's, with {val_classes} of its training classes as val"

    def read(self) -> list[Record]:
        train, test = (
            read_pickled_names(self.find(f"{split}/filenames.pickle"))
            for split in ("train", "test")
        )
        classes = sorted(set(map(_class_of, train)))
        shared = sorted(set(classes) & set(map(_class_of, test)))
        require(not shared, f"The train and test lists of {self.root} share {', '.join(shared)}.")
        require(self.val_classes < len(classes), f"data.val_classes must be below {len(classes)}.")
        step = len(classes) / self.val_classes  # spread out: similar species are neighbours
        held_out = {classes[int((n + 0.5) * step)] for n in range(self.val_classes)}
        splits = {name: "val" if _class_of(name) in held_out else "train" for name in train}

        photos, texts = self.find("CUB_200_2011/images"), self.find("text", "text_c10")
        records, uncaptioned = [], []
        for name, split in (splits | dict.fromkeys(test, "test")).items():
            path, file = photos / f"{name}.jpg", texts / f"{name}.txt"
            lines = read_lines(file, self.encoding) if file.exists() else []
            # Some of the captions have U+FFFD for their spaces.
            captions = (" ".join(line.replace("\ufffd", " ").split()) for _, line in lines)
            record = Record(name, path, tuple(filter(None, captions)), split, label=_class_of(name))
            if record.captions or not path.exists():  # a missing photo is reported later
                records.append(record)
            else:
                uncaptioned.append(name)
        self.leave_out_uncaptioned(uncaptioned, f"under {texts}")
        return _interleave_classes(records)

    def load(self, splits: Sequence[str] = SPLITS) -> dict[str, list[Record]]:
        checked = super().load(splits)
        if self.crop:
            lists = [self.find(f"CUB_200_2011/{name}.txt") for name in ("images", "bounding_boxes")]
            boxes = read_boxes(lists[0], lists[1], self.encoding)
            for split, records in checked.items():
                reach = TIGHT_REACH if self.tight_crop and split == "train" else BOX_REACH
                records[:] = [_cropped(record, boxes, reach) for record in records]
        return checked

    def protocol(self, split: str) -> dict[str, object]:
        return super().protocol(split) | {"crop": self.crop}


def _class_of(name: str) -> str:
    return name.partition("/")[0]


def _interleave_classes(records: Sequence[Record]) -> list[Record]:
    """One photo of each class in turn, so that `max_photos` keeps many classes."""
    classes = [list(group) for _, group in groupby(records, lambda record: record.label)]
    return [record for turn in zip_longest(*classes) for record in turn if record]


def _cropped(record: Record, boxes: dict[str, Box], reach: float) -> Record:
    require(record.name in boxes, f"{record.name} has no box. Add it, or set data.crop=false.")
    with Image.open(record.path) as photo:
        return replace(record, box=crop_around(boxes[record.name], photo.size, reach))
