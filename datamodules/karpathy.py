"""COCO and Flickr30k, by the split files of Karpathy and Fei-Fei 2015."""

from pathlib import Path

from datamodules.base import CaptionDataModule
from tuwen.data.caption_files import read_records
from tuwen.data.records import Record

SPLIT_FILES = "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip"


class CocoDataModule(CaptionDataModule):
    default_name, has_official_split = "coco", True
    layout = (
        "Get train2014.zip and val2014.zip from http://images.cocodataset.org/zips/, and "
        f"dataset_coco.json from {SPLIT_FILES}. Expected:\n"
        "  dataset_coco.json\n  train2014/*.jpg\n  val2014/*.jpg"
    )
    file = "dataset_coco.json"

    def photo_folder(self) -> Path:
        return self.find("val2014", "images/val2014").parent

    def read(self) -> list[Record]:
        self.split_source = "Karpathy (restval is train)"
        return read_records(self.find(self.file), self.photo_folder(), self.encoding)


class Flickr30kDataModule(CocoDataModule):
    default_name = "flickr30k"
    layout = (
        "Request the photos from the makers of Flickr30k (Young et al. 2014), and get "
        f"dataset_flickr30k.json from {SPLIT_FILES}. Expected:\n"
        "  dataset_flickr30k.json\n  flickr30k-images/*.jpg"
    )
    file = "dataset_flickr30k.json"

    def photo_folder(self) -> Path:
        return self.find("flickr30k-images", "flickr30k_images", "images")
