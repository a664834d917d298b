import pickle
from pathlib import Path

import pytest
import torch
from helpers import load_data, make_photos, write
from PIL import Image

from tuwen import UserError
from tuwen.data.cub import crop_around, read_pickled_names
from tuwen.data.records import Record
from tuwen.painting.batches import PictureDataset, choose_prompts
from tuwen.vision.pixel_cache import cache_pixels, middle_square


@pytest.fixture
def cub(tmp_path):
    names = [f"00{bird}.Bird/photo_{n}" for bird in range(5) for n in range(2)]
    for name in names:
        photo = Image.new("RGB", (200, 100), "green")
        photo.paste("red", (130, 20, 190, 80))
        (path := tmp_path / f"CUB_200_2011/images/{name}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        photo.save(path)
        write(tmp_path / f"text/{name}.txt", "a\ufffd\ufffdred bird\n\nsmall\r\n")
    write(
        tmp_path / "CUB_200_2011/images.txt", "".join(f"{n} {x}.jpg\n" for n, x in enumerate(names))
    )
    write(
        tmp_path / "CUB_200_2011/bounding_boxes.txt",
        "".join(f"{n} 145.0 35 30 30\n" for n in range(10)),
    )
    for split, listed in (("train", names[:8]), ("test", names[8:])):
        (tmp_path / split).mkdir()
        (tmp_path / split / "filenames.pickle").write_bytes(pickle.dumps(listed, protocol=0))
    return tmp_path


def test_cub_keeps_classes_apart_and_crops_to_the_bird(cub):
    records = load_data("cub", cub, "data.val_classes=1").checked.records
    classes = [sorted({r.label[2] for r in found}) for found in records.values()]
    assert classes == [["0", "1", "3"], ["2"], ["4"]]
    assert [record.label[2] for record in records["train"][:3]] == ["0", "1", "3"]
    bird = records["test"][0]
    assert bird.captions == ("a red bird", "small")
    assert middle_square(bird.picture, 8).getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=20)
    whole = load_data("cub", cub, "data.val_classes=1", "data.crop=false").checked.records["test"][
        0
    ]
    assert whole.picture == whole.path and whole.key != bird.key


def test_cub_names_and_counts_what_is_missing(cub):
    for file in ("CUB_200_2011/images/004.Bird/photo_0.jpg", "text/004.Bird/photo_0.txt"):
        (cub / file).unlink()
    with pytest.raises(UserError, match=r"photo_0\.jpg: the file is missing"):
        load_data("cub", cub, "data.val_classes=1")
    (cub / "text/000.Bird/photo_1.txt").unlink()
    with pytest.raises(UserError, match=r"(?s)no caption.*000\.Bird/photo_1"):
        load_data("cub", cub, "data.val_classes=1")
    protocol = load_data("cub", cub, "data.val_classes=1", "data.bad_files=skip").protocol("test")
    assert (protocol["skipped_photos"], protocol["uncaptioned_photos"]) == (1, 1)


def test_a_box_past_the_edge_is_cut_there():
    assert crop_around((80, -10, 40, 20), (100, 50)) == (0.7, 0, 1, 0.6)


def test_a_python_2_pickle_loads_and_one_that_names_a_class_does_not_run(tmp_path):
    assert read_pickled_names(write(tmp_path / "a", "(lp0\nS'a/b'\np1\naVc/d\np2\na.")) == [
        "a/b",
        "c/d",
    ]
    with pytest.raises(UserError, match=r"os\.mkdir"):
        read_pickled_names(write(tmp_path / "b", f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR."))
    assert not (tmp_path / "ran").exists()


def test_coco2017_tests_on_val2017_and_validates_on_part_of_train2017(tmp_path):
    for part, count in (("train2017", 6), ("val2017", 2)):
        make_photos(tmp_path / part, [f"{part}_{n}.jpg" for n in range(count)])
        images = [{"id": n, "file_name": f"{part}_{n}.jpg"} for n in range(count)]
        notes = [{"image_id": n, "caption": "a dog"} for n in range(count)]
        write(
            tmp_path / f"annotations/captions_{part}.json", {"images": images, "annotations": notes}
        )
    records = load_data("coco2017", tmp_path).checked.records
    assert ["".join(r.name[0] for r in rs) for rs in records.values()] == ["tttt", "tt", "vv"]


def test_prompts_cover_every_photo_before_any_twice():
    records = [Record(str(n), Path(), tuple(f"{n}{c}" for c in "abc"[:n])) for n in (1, 2, 3)]
    prompts = choose_prompts(records, 5)
    assert [text[1] for text, _ in prompts] == list("aaabb")
    assert all(text[0] == record.name for text, record in prompts)
    assert prompts == choose_prompts(records[::-1], 99)[:5]


def test_each_photo_comes_with_any_of_its_own_captions_cropped_and_flipped(tmp_path):
    counts, records = [10, 1, 9], []
    for number, count in enumerate(counts):
        photo = Image.new("RGB", (12, 12), (100 * number, 0, 0))
        photo.paste((100 * number, 255, 0), (0, 0, 6, 12))
        photo.save(path := tmp_path / f"{number}.png")
        records.append(Record(path.name, path, ("",) * count, fingerprint=str(path)))
    pixels = cache_pixels({record.key: record.picture for record in records}, 12)
    dataset = PictureDataset(records, pixels, torch.arange(20.0)[:, None], 8, augment=True)
    photos, sentences = dataset.collate([0, 1, 2] * 100)
    owners = torch.arange(3).repeat_interleave(torch.tensor(counts))
    assert torch.equal(
        ((photos[:, 0, 0, 0] + 1) * 1.275).round().long(), owners[sentences[:, 0].long()]
    )
    assert len(sentences.unique()) == 20 and len(photos[:, 1, 0].unique(dim=0)) == 2 * 5


def test_tight_crops_are_for_training_alone(cub):
    roomy, tight = (
        load_data("cub", cub, "data.val_classes=1", f"data.tight_crop={is_tight}").checked.records
        for is_tight in (False, True)
    )
    assert tight["train"][0].box == pytest.approx((145 / 200, 0.35, 175 / 200, 0.65))
    assert roomy["train"][0].box == tight["val"][0].box == tight["test"][0].box
