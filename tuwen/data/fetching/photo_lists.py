"""The photos that a dataset's text files name: where each belongs, and its addresses."""

import re
from pathlib import Path

from tuwen.errors import require
from tuwen.storage.files import read_json, read_lines

Addresses = dict[Path, list[str]]
SPLITS = ("train", "val", "test")  # as both datasets name their files
COCO = "http://images.cocodataset.org"
COCO_CN = "coco-cn-version1805v1.1"
FLICKR_SIZES = ("url_o", "url_l", "url_c", "url_z", "url_m")  # from the largest down


def vist_photos(root: Path) -> Addresses:
    """Those that a story uses. One that is there already may be in any folder and format."""
    from tuwen.data.vist import vist_rows  # `tuwen --help` imports this module, and needs neither
    from tuwen.vision.photos import find_photos

    present, wanted = {path.stem: path for path in find_photos(root / "images")}, {}
    for split in SPLITS:
        document = read_json(file := root / "sis" / f"{split}.story-in-sequence.json")
        images = {str(image["id"]): image for image in document.get("images", [])}
        for name in dict.fromkeys(row.image for row in vist_rows(document, file)):
            require(re.fullmatch(r"[\w-]+", name), f"{file} is refused: {name!r} is no photo's id.")
            place = present.get(name, root / "images" / split / f"{name}.jpg")
            wanted[place] = [*filter(None, map(images.get(name, {}).get, FLICKR_SIZES))]
    return wanted


def coco_cn_photos(root: Path) -> Addresses:
    """A sixth of COCO 2014, whose archives need not be downloaded."""
    wanted = {}
    for split in SPLITS:
        for place, name in read_lines(root / COCO_CN / f"coco-cn_{split}.txt"):
            require(re.fullmatch(r"COCO_(train|val)2014_\d+", name), f"{place} is no photo's id.")
            path = f"{name.split('_')[1]}/{name}.jpg"
            wanted[root / path] = [f"{COCO}/{path}"]
    return wanted
