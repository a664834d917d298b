import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import make_photos, write
from PIL import Image

from tuwen import UserError
from tuwen.data.records import Record
from tuwen.data.splits import check_splits
from tuwen.vision.photos import find_photos, load_photo
from tuwen.vision.preprocessing import Preprocessing

T = Image.Transpose
STORED_AS = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


def noise():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_upright(tmp_path, orientation):
    upright, exif = noise(), Image.Exif()
    exif[0x0112] = orientation
    stored = upright.transpose(STORED_AS[orientation]) if orientation > 1 else upright
    stored.save(tmp_path / "a.png", exif=exif)
    preprocess = Preprocessing(16, [0.5] * 3, [0.5] * 3)
    assert torch.equal(preprocess(tmp_path / "a.png"), preprocess(upright))
    with Image.open(tmp_path / "a.png") as opened:
        assert torch.equal(preprocess(opened), preprocess(upright))


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (8, 8), 90), (90, 90, 90)),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (0, 255, 255, 0)), (255, 0, 0)),
        ("palette.gif", Image.new("RGB", (8, 8), (0, 0, 255)).convert("P"), (0, 0, 255)),
        ("clear.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)), (255, 255, 255)),
        ("deep.png", Image.new("I;16", (8, 8), 0x8000), (128, 128, 128)),
    ],
)
def test_every_mode_keeps_its_colours(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert load_photo(tmp_path / name).getpixel((4, 4)) == pytest.approx(colour, abs=2)


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path, side):
    (path,) = make_photos(tmp_path, ["a.png"])
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UserError, match="175 megapixels"):
        load_photo(path)


def test_a_100_megapixel_photo_loads(tmp_path):
    Image.new("L", (11_600, 8_700), 90).save(tmp_path / "a.jpg")
    assert load_photo(tmp_path / "a.jpg", at_least=448).getpixel((0, 0)) == (90, 90, 90)


def test_all_bad_photos_are_named_and_skipping_is_counted(tmp_path):
    noise().save(tmp_path / "good.jpg")
    content = (tmp_path / "good.jpg").read_bytes()
    (tmp_path / "half.jpg").write_bytes(content[: len(content) // 2])
    write(tmp_path / "empty.jpg", "")
    write(tmp_path / "page.jpg", "<html>Not found</html>")
    names = ["good.jpg", "half.jpg", "empty.jpg", "page.jpg", "missing.jpg"]
    records = [Record(name, tmp_path / name, ("a",), "train") for name in names]
    with pytest.raises(UserError, match=r"(?s)half.*empty.*page.*missing.*bad_files=skip"):
        check_splits(records, ["train"], skip_bad_files=False)
    checked = check_splits(records, ["train"], skip_bad_files=True)
    assert ([r.name for r in checked.records["train"]], checked.skipped) == (
        names[:1],
        {"train": 4},
    )


def test_folders_give_photos_of_any_case_and_no_hidden_files(tmp_path):
    wanted = make_photos(tmp_path, ["a.JPG", "inner/b.png"])
    write(tmp_path / "._a.JPG", "resource fork")
    assert find_photos(tmp_path) == wanted


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    wanted = make_photos(tmp_path, ["inner/a.png"])
    (tmp_path / "inner/loop").symlink_to(tmp_path)
    assert find_photos(tmp_path) == wanted


def test_an_iphone_photo_is_read_upright(tmp_path):
    """Generated: red above blue, stored on its side with a turn."""
    photo = load_photo(file := Path(__file__).parents[1] / "fixtures/turned.heic")
    assert photo.size == (32, 64)
    assert photo.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=8)
    assert photo.getpixel((16, 56)) == pytest.approx((0, 0, 255), abs=8)
    (tmp_path / "half.HEIC").write_bytes(file.read_bytes()[:-40])
    with pytest.raises(UserError, match=r"half\.HEIC"):
        load_photo(*find_photos(tmp_path))


def test_a_raw_photo_is_found_and_named_as_unreadable(tmp_path):
    photo = write(tmp_path / "IMG_1.DNG", "raw")
    assert find_photos(tmp_path) == [photo]
    with pytest.raises(UserError, match=r"IMG_1\.DNG"):
        load_photo(photo)
