"""Where data=folder finds captions, splits and photos."""

from unicodedata import normalize

import pytest
from helpers import load_data, make_photos, write

from tuwen import UserError
from tuwen.metrics.captions import score_captions


def test_each_splits_folder_may_have_its_own_file(tmp_path):
    for split in ("train", "dev", "test"):
        write(tmp_path / split / "metadata.csv", f"file_name,text\n1.png,of {split}")
    make_photos(tmp_path, ["train/1.png", "dev/1.png", "test/1.png"])
    (record,) = load_data("folder", tmp_path).checked.records["val"]
    assert (record.name, record.captions) == ("dev/1.png", ("of dev",))


def test_a_splits_file_gives_its_split_to_photos_elsewhere(tmp_path):
    for split in ("train", "val", "test"):
        write(tmp_path / split / "metadata.csv", f"file_name,text\n../all/{split}.png,a")
    make_photos(tmp_path, ["all/train.png", "all/val.png", "all/test.png"])
    assert all(r.name == f"all/{r.split}.png" for r in load_data("folder", tmp_path).read())


def test_a_full_stop_set_apart_is_no_cut():
    with pytest.raises(UserError, match="to char"):
        score_captions({"a": ["一只狗在草地上跑 。"]}, {"a": "狗"}, "space", meteor=False)


def test_photos_from_a_mac_or_another_machine_are_found(tmp_path):
    make_photos(tmp_path, [normalize("NFD", "images/é.png"), "images/b.png", "images/c.png"])
    write(tmp_path / "export.csv", "image,text\né.png,a\n/data/upload/1/b.png,b\nD:\\x\\c.png,c")
    assert sum(map(len, load_data("folder", tmp_path).checked.records.values())) == 3
