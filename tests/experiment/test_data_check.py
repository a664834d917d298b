"""`tuwen data check`."""

import json
import shutil

import pytest
from helpers import make_photos, write
from PIL import Image

from tuwen.experiment.data_check import check_data

CAPTIONS = """image,caption,split
a.jpg,a dog,train
a.jpg,a dog runs on grass,train
b.jpg,a cat sleeps,train
c.jpg,a red dog barks,val
d.jpg,a dog,test
"""


@pytest.fixture
def settings(tmp_path):
    make_photos(tmp_path, [f"{name}.jpg" for name in "abcd"])
    write(tmp_path / "captions.csv", CAPTIONS)
    return ["data", "check", "data=folder", f"data.root={tmp_path}", "text.min_count=2"]


def test_the_figures_of_a_sound_set(cli, settings, tmp_path):
    status, out, _ = cli(*settings, "--sheet", tmp_path / "sheet.png")
    rows = [line.split() for line in out.splitlines()]
    assert status == 0 and "Vocabulary: 2 words (en, english)" in out
    assert rows[1:3] == [["train", "2", "3", "2", "3", "5", "50"], ["val", *"11444", "50"]]
    assert Image.open(tmp_path / "sheet.png").width > 4 * 160
    assert "exists already" in cli(*settings, "--sheet", tmp_path / "sheet.png")[2]


def test_every_fault_is_listed_at_once(cli, settings, tmp_path):
    write(tmp_path / "captions.csv", f"{CAPTIONS}gone.jpg,a dog,train\n")
    write(tmp_path / "b.jpg", "")
    shutil.copy(tmp_path / "c.jpg", tmp_path / "d.jpg")
    status, out, _ = cli(*settings, "--json", "--sheet", tmp_path / "sheet.jpg")
    found = json.loads(out)
    assert status == 1 and found["splits"]["train"]["photos"] == 1
    assert [*found["bad_photos"].values()] == ["it is empty", "the file is missing"]
    assert found["shared_photos"] == [{"val": ["c.jpg"], "test": ["d.jpg"]}]
    assert "c.jpg (val) = d.jpg (test)" in cli(*settings)[1]


def test_an_empty_split_is_a_fault_with_no_figures(cli, settings, tmp_path):
    write(tmp_path / "captions.csv", CAPTIONS.replace(",val", ",test"))
    status, out, _ = cli(*settings)
    assert status == 1 and out.splitlines()[2].split() == ["val", *"00----"]


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize("cause", ["no rows", "no readable photo"])
def test_an_empty_split_is_named_in_the_text_the_json_and_the_page(
    cli, settings, tmp_path, split, cause
):
    if cause == "no rows":
        write(tmp_path / "captions.csv", CAPTIONS.replace(f",{split}", ",train"))
    else:
        write(tmp_path / {"val": "c.jpg", "test": "d.jpg"}[split], "")
    status, out, _ = cli(*settings, "--page", tmp_path / "faults.html")
    assert status == 1 and f"Splits with no readable photo: 1\n  {split}: a run needs it" in out
    assert f"<li>{split}: a run needs it" in (tmp_path / "faults.html").read_text("utf-8")
    assert json.loads(cli(*settings, "--json")[1])["empty_splits"] == [split]


def test_chinese_is_counted_in_its_own_words(cli, settings, tmp_path):
    (tmp_path / "captions.csv").unlink()
    for name in "abc":
        write(tmp_path / f"{name}.txt", "一只狗在跑。")
    status, out, _ = cli(*settings[:-1], "text.min_count=1", "text.tokenizer=char", "--json")
    found = json.loads(out)
    assert (status, found["language"], found["uncaptioned_photos"]) == (1, "zh", 1)
    assert found["splits"]["train"]["longest"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos/"], "data=folder data.root=PATH"),
        (["data=demo", "model.depth=2"], "Choose from: data, text"),
        (["data=adding"], "no photos"),
        (["data=demo", "--sheet", "a.pdf"], "suffix"),
    ],
)
def test_a_wrong_command_is_explained(cli, arguments, message):
    status, _, errors = cli("data", "check", *arguments)
    assert status == 1 and message in errors


def test_stories_are_divided_by_album_as_in_training(cli, settings, tmp_path):
    make_photos(tmp_path, [f"{n}.jpg" for n in range(15)])
    rows = "".join(f"s{n // 5},{n % 5},{n}.jpg,a day\n" for n in range(15))
    write(tmp_path / "captions.csv", f"story,order,image,caption\n{rows}")
    found = json.loads(cli(*settings, "experiment=visual_story", "preset=cpu", "--json")[1])
    assert [split["photos"] for split in found["splits"].values()] == [5, 5, 5]


def test_unknown_words_are_those_of_the_model_that_a_run_would_start_from(english_run, tmp_path):
    names = [photo.name for photo in make_photos(tmp_path, ["a.png", "b.png", "c.png"])]
    write(tmp_path / "captions.json", dict.fromkeys(names, "a yak"))
    settings = ["data=folder", f"data.root={tmp_path}", "text.min_count=1"]
    found = [check_data([*settings, *more]) for more in ([], [f"init_from={english_run}"])]
    assert [each.splits["train"].unknown_percent for each in found] == [0, 50]


def test_the_page_has_every_fault_with_its_name_and_photo(cli, settings, tmp_path):
    (tmp_path / "captions.csv").unlink()
    for name in ["a", "b", "c", *(f"bad&{n}" for n in range(14))]:
        write(tmp_path / f"{name}.txt", "a dog")
        if "bad" in name:
            write(tmp_path / f"{name}.jpg", "")
    status, out, _ = cli(*settings, "--page", tmp_path / "faults.html")
    page = (tmp_path / "faults.html").read_text("utf-8")
    assert status == 1 and "and 4 more" in out and "--page faults.html" in out
    assert page.count("<b>bad&amp;") == page.count("it is empty") == 14
    assert page.count("<img") == 1 and "<b>d.jpg</b>" in page  # which has no caption
    assert "exists already" in cli(*settings, "--page", tmp_path / "faults.html")[2]
