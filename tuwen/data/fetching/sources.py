"""Where each public dataset is published, and on what terms."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tuwen.data.fetching.photo_lists import COCO, COCO_CN, Addresses, coco_cn_photos, vist_photos


class Download(NamedTuple):
    address: str
    into: str = "."  # under the dataset's folder
    md5: str | None = None  # where the makers publish one

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


class Source(NamedTuple):
    folder: str  # where conf/data looks by default
    terms: str
    downloads: list[Download]
    by_hand: str = ""
    photos: Callable[[Path], Addresses] | None = None  # that the downloads name


def _each(base: str, *names: str, into: str = ".") -> list[Download]:
    return [Download(f"{base}/{name}", into) for name in names]


_FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
_FLICKR8K_PHOTOS = Download(f"{_FLICKR8K}/Flickr8k_Dataset.zip")
_FLICKR8K_TERMS = (
    "Flickr8k: Hodosh, Young and Hockenmaier 2013, who ask to be cited. The photos belong to their "
    "owners on Flickr. This is a third party's copy; the makers' own is on request at "
    "https://forms.illinois.edu/sec/1713398."
)
_COCO_2014 = _each(f"{COCO}/zips", "val2014.zip", "train2014.zip")
_COCO_TERMS = (
    "COCO: the COCO Consortium. The captions are CC BY 4.0; the photos are under Flickr's terms."
)
_KARPATHY = Download("https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip")

SOURCES = {
    "flickr8k": Source(
        "data/flickr8k",
        _FLICKR8K_TERMS,
        [Download(f"{_FLICKR8K}/Flickr8k_text.zip", "Flickr8k_text"), _FLICKR8K_PHOTOS],
    ),
    "flickr8k_cn": Source(
        "data/flickr8k",
        f"Flickr8k-CN: Li, Lan, Dong and Liu 2016, who ask to be cited.\n{_FLICKR8K_TERMS}",
        [
            *_each(
                "https://raw.githubusercontent.com/li-xirong/flickr8kcn/HEAD/data",
                *(f"flickr8k{split}.txt" for split in ("train", "val", "test")),
                *(f"flickr8kzh{kind}.caption.txt" for kind in "cbg"),
                "flickr8kzhmtest.captions.txt",
                into="flickr8k-cn",
            ),
            _FLICKR8K_PHOTOS,
        ],
    ),
    "flickr30k": Source(
        "data/flickr30k",
        "Flickr30k: Young et al. 2014. The photos belong to their owners on Flickr.",
        [_KARPATHY],
        "Request the photos from the makers of Flickr30k, and put them in flickr30k-images/.",
    ),
    "coco": Source("data/coco", _COCO_TERMS, [_KARPATHY, *_COCO_2014]),
    "coco_cn": Source(
        "data/coco",
        f"COCO-CN: Li et al. 2019, under the MIT licence.\n{_COCO_TERMS}",
        _each(
            "https://huggingface.co/datasets/AIMClab-RUC/COCO-CN/resolve/main", f"{COCO_CN}.tar.gz"
        ),
        photos=coco_cn_photos,
    ),
    "coco2017": Source(
        "data/coco",
        _COCO_TERMS,
        [
            Download(f"{COCO}/annotations/annotations_trainval2017.zip"),
            *_each(f"{COCO}/zips", "val2017.zip", "train2017.zip"),
        ],
    ),
    "cub": Source(
        "data/cub",
        "CUB-200-2011: Wah et al. 2011, with captions by Reed et al. 2016. "
        "For non-commercial research and education only.",
        [
            Download(
                "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
                md5="97eceeb196236b17998738112f37df78",
            )
        ],
        "Get the birds' metadata through the README of https://github.com/taoxugit/AttnGAN, and "
        "unpack its text/, train/ and test/ beside CUB_200_2011/.",
    ),
    "vist": Source(
        "data/vist",
        "VIST: Huang et al. 2016. Each photo has its own licence on Flickr.",
        _each(
            "https://visionandlanguage.net/VIST/json_files",
            "story-in-sequence/SIS-with-labels.tar.gz",
            "description-in-isolation/DII-with-labels.tar.gz",
        ),
        photos=vist_photos,
    ),
    "visual_genome": Source(
        "data/visual-genome",
        "Visual Genome: Krishna et al. 2017. CC BY 4.0.",
        [
            *_each(
                "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset",
                *("image_data.json.zip", "relationships.json.zip"),
            ),
            *_each("https://cs.stanford.edu/people/rak248/VG_100K_2", "images.zip", "images2.zip"),
        ],
    ),
}
