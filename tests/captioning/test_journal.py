"""`tuwen caption --out` resumes only its own work."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from helpers import load_data, make_photos, write
from safetensors.torch import load_file, save_file

import tuwen
from tuwen.captioning.checking import CaptionChecker
from tuwen.captioning.ensemble import Ensemble
from tuwen.storage.locks import locked_output


@pytest.fixture
def unfinished(english_run, tmp_path, monkeypatch, cli):
    """Starts a command that a broken photo leaves unfinished, and then mends the photo."""
    monkeypatch.chdir(tmp_path)
    make_photos(Path("photos"), ["0.png", "1.png", "2.png"])

    def start(model=english_run):
        write(Path("photos/3.png"), "half")
        assert cli("caption", model, "photos", "--out", "out.csv")[0] == 1
        make_photos(Path("photos"), ["3.png"])

    return start


def images(file="out.csv"):
    return [row["image"] for row in csv.DictReader(Path(file).read_text("utf-8-sig").splitlines())]


def test_another_ensemble_does_not_resume_it(english_run, unfinished, cli):
    Ensemble([tuwen.load(english_run), tuwen.load(english_run)]).save("first")
    file = Path(shutil.copytree("first", "second"), "members/1/weights.safetensors")
    save_file({name: 2 * weight for name, weight in load_file(file).items()}, file)
    unfinished("first")
    assert "from another model" in cli("caption", "second", "photos", "--out", "out.csv")[2]


def test_another_precision_does_not_resume_it(english_run, unfinished, cli):
    unfinished()
    command = ["caption", english_run, "photos", "--out", "out.csv", "--precision", "bfloat16"]
    assert "other settings" in cli(*command)[2]


def test_a_deleted_photo_loses_its_row_and_none_is_listed_twice(english_run, unfinished, cli):
    unfinished()
    os.remove("photos/1.png")
    folder = Path("photos").absolute()
    status, _, notes = cli("caption", english_run, folder, "photos/0.png", "--out", "out.csv")
    assert status == 0 and "has 2 captions" in notes
    assert images() == [str(folder / f"{n}.png") for n in (0, 2, 3)]


def test_resumed_captions_get_their_side_files_too(english_run, unfinished, cli):
    unfinished()
    assert cli("caption", english_run, "photos", "--out", "out.csv", "--beside")[0] == 0
    assert len([*Path("photos").glob("*.txt")]) == 4


def test_a_second_command_on_one_file_is_refused(english_run, unfinished, cli):
    with locked_output(Path("out.csv")):
        status, _, message = cli("caption", english_run, "photos", "--out", "out.csv")
    assert status == 1 and "Another command is writing" in message
    assert os.listdir() == ["photos"]


def test_a_file_among_its_photos_is_a_dataset(english_run, unfinished, cli):
    assert cli("caption", english_run, "photos", "--out", "photos/captions.csv")[0] == 0
    assert images("photos/captions.csv") == ["0.png", "1.png", "2.png"]
    assert sum(map(len, load_data("folder", "photos").photos_of().values())) == 3


def test_a_checker_that_cannot_be_loaded_fails_before_any_caption(english_run, unfinished, cli):
    command = ["caption", english_run, "photos", "--out", "out.csv", "--check"]
    status, printed, message = cli(*command, "--clip-model", "./absent")
    assert (status, printed) == (1, "") and "absent" in message
    assert os.listdir() == ["photos"]


def test_captions_that_were_made_outlast_a_check_that_fails(
    english_run, unfinished, cli, monkeypatch
):
    def fail(*_):
        raise tuwen.UserError("The checker is gone.")

    monkeypatch.setattr(CaptionChecker, "load", lambda *_: None)
    monkeypatch.setattr(CaptionChecker, "__call__", fail)
    command = ["caption", english_run, "photos", "--check", "--out", "out.csv"]
    assert cli(*command)[0] == 1 and images() == ["photos/0.png"]
    monkeypatch.setattr(CaptionChecker, "__call__", lambda *_: {"fit": 1, "doubtful": False})
    assert cli(*command)[0] == 0
    assert Path("out.csv").read_text().count(",False") == 3
