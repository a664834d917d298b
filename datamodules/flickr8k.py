"""Flickr8k: Hodosh, Young and Hockenmaier 2013, in its official layout or Kaggle's."""

from datamodules.base import CaptionDataModule
from tuwen.console import note
from tuwen.data.caption_files import read_records
from tuwen.data.records import Record, split_by_name
from tuwen.data.split_lists import split_by_lists

PHOTO_FOLDERS = (
    "Flicker8k_Dataset",
    "Flickr8k_Dataset/Flicker8k_Dataset",
    "Flickr8k_Dataset",
    "Images",
)
LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}


class Flickr8kDataModule(CaptionDataModule):
    default_name, has_official_split = "flickr8k", True
    layout = (
        "Request Flickr8k at https://forms.illinois.edu/sec/1713398. Expected:\n"
        "  Flicker8k_Dataset/*.jpg\n"
        "  Flickr8k_text/Flickr8k.token.txt and Flickr_8k.{train,dev,test}Images.txt\n"
        "or, as Kaggle has it, Images/*.jpg and captions.txt."
    )

    def read(self) -> list[Record]:
        file = self.find("Flickr8k_text/Flickr8k.token.txt", "Flickr8k.token.txt", "captions.txt")
        photos = self.find(*PHOTO_FOLDERS)
        records = read_records(file, photos, self.encoding, self.bad_files == "skip")
        places = {split: (f"Flickr8k_text/{name}", name) for split, name in LISTS.items()}
        is_kaggle = file.name.lower() == "captions.txt"
        if is_kaggle and not any(self.find_optional(*names) for names in places.values()):
            self.split_source = "by name, 75% / 12.5% / 12.5% (not the official split)"
            self.has_official_split = False
            note(
                "This copy of Flickr8k has no split lists, so the photos are split by name and "
                "scores are not comparable with published ones. For the official split, put "
                "Flickr_8k.{train,dev,test}Images.txt beside captions.txt."
            )
            return split_by_name(records, 0.125, 0.125)
        lists = {split: self.find(*names) for split, names in places.items()}
        return split_by_lists(dict.fromkeys(lists, records), lists)
