"""`tuwen caption --shard`, and reading the shards' files together."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import load_data, make_scenes, write

from tuwen import UserError
from tuwen.captioning.outputs import Sidecars, write_captions
from tuwen.data.caption_files import read_captions
from tuwen.data.shards import Shard
from tuwen.metrics import judging

NAMES = [f"{number}.jpg" for number in range(7)]


@pytest.fixture
def run(cli, english_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_scenes(Path("photos"), NAMES)

    def caption(shard, *more, out="out.csv"):
        return cli("caption", english_run, "photos", "--shard", shard, "--out", out, *more)

    return caption


def captions_in(file):
    return sorted((row.image, row.caption) for row in read_captions(Path(file)))


def test_each_photo_is_in_one_shard_wherever_it_is_and_whatever_joins_it():
    def shards(root, count):
        photos = [Path(root, f"{n}/images/main.jpg") for n in range(count)]
        found = [(p, n) for n in range(1, 5) for p in Shard(n, 4).select(photos)]
        assert len(found) == count
        return {photo.relative_to(root): number for photo, number in found}

    here = shards("photos", 400)
    assert len(here) == 400 and min(Counter(here.values()).values()) > 75
    assert here.items() < shards("/scratch/job_7", 500).items()


@pytest.mark.parametrize(
    ("typed", "message"),
    [("0/16", "--array=1-16"), ("17/16", "1/16 to 16/16"), ("/16", "form 3/16"), ("1/0", "not 0")],
)
def test_a_wrong_shard_is_refused(cli, typed, message):
    assert message in cli("caption", "no-model", "photos", "--shard", typed)[2]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl"])
def test_the_shards_are_scored_judged_and_joined_as_the_whole_is(run, cli, english_run, suffix):
    out, whole = f"out{suffix}", f"whole{suffix}"
    cli("caption", english_run, "photos", "--out", whole)
    assert [run(f"{n}/2", out=out)[0] for n in (1, 2)] == [0, 0]
    assert captions_in(out) == captions_in(whole)
    scores = cli("score", whole, out, "--tokenizer", "space", "--no-meteor", "--json")[1]
    assert json.loads(scores)["bleu1"] == pytest.approx(100)
    assert [pair.is_identical for pair in judging.read_pairs(Path(out), Path(whole))] == [True] * 7
    assert (
        "at least 30" in cli("compare", out, whole, "--references", whole, "--tokenizer=space")[2]
    )

    assert cli("data", "join", out)[:2] == (0, f"{out}\n")
    joined, written = (Path(f).read_text("utf-8").replace(",\n", "\n") for f in (out, whole))
    assert sorted(joined.splitlines()) == sorted(written.splitlines())
    assert "exists already" in cli("data", "join", out)[2]
    assert "in place of its shards" in run("1/2", "--overwrite", out=out)[2]


@pytest.mark.parametrize("name", ["captions.csv", "mine.jsonl"])
def test_shards_among_their_photos_are_a_dataset_even_if_one_is_empty(run, name):
    for photo in NAMES[3:]:
        Path("photos", photo).unlink()
    assert [run(f"{n}/4", out=f"photos/{name}")[0] for n in (1, 2, 3, 4)] == [0] * 4
    assert [record.name for record in load_data("folder", "photos").read()] == NAMES[:3]


def test_missing_shards_are_named_as_sbatch_takes_them(tmp_path):
    for number in (1, 5, 7, 12):
        lines = [{"image": f"/{number}.jpg", "caption": "a"}]
        write_captions(Shard(number, 12).file_of(tmp_path / "a.csv"), lines)
    assert len(read_captions(tmp_path / "a.shard-05-of-12.csv")) == 1
    with pytest.raises(UserError, match="missing: 2-4,6,8-11\n"):
        read_captions(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("copy", "message"),
    [
        ("out.shard-2-of-2.csv", "is in out.shard-1-of-2.csv too"),
        ("out.shard-01-of-2.csv", "are one shard"),
        ("out.shard-1-of-3.csv", "shards of 2 and of 3"),
    ],
)
def test_a_repeated_shard_is_noticed(run, copy, message):
    run("1/2")
    shutil.copy("out.shard-1-of-2.csv", copy)
    with pytest.raises(UserError, match=message):
        captions_in("out.csv")


def test_shards_of_other_settings_do_not_mix(run):
    assert run("1/2")[0] == run("2/2", "--beam-size", 1)[0] == 0
    with pytest.raises(UserError, match="different models or settings"):
        captions_in("out.csv")
    assert "one of 2 shards, not 3" in run("3/3")[2]
    assert run("2/2", "--overwrite")[0] == 0 and len(captions_in("out.csv")) == 7


def test_an_array_that_is_submitted_again_does_only_what_is_left(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    run("1/2", "--beside")
    with monkeypatch.context() as patch:
        patch.setattr(Sidecars, "write", interrupt)
        run("2/2", "--beside")
    with pytest.raises(UserError, match="unfinished: 2\n"):
        captions_in("out.csv")
    assert run("1/2", "--beside") == (0, "", "out.shard-1-of-2.csv is finished already.\n")
    assert "has 1 captions" in run("2/2", "--beside")[2] and len(captions_in("out.csv")) == 7


def test_unreadable_photos_and_a_changed_folder_get_a_warning(run, capsys):
    for photo in Shard(1, 2).select([Path("photos", name) for name in NAMES])[:1]:
        write(photo, "half")
    assert run("1/2")[0] == 1
    photo.unlink()
    run("2/2")
    assert len(captions_in("out.csv")) == 6
    notes = capsys.readouterr().err
    assert "lack 1 photos" in notes and "not given the same photos" in notes


def test_a_join_keeps_what_a_spreadsheet_added(cli, tmp_path):
    write(tmp_path / "a.shard-1-of-2.csv", "image;caption;by\r\na.jpg;'=a dog, wet;me\r\n")
    write(tmp_path / "a.shard-2-of-2.CSV", "image,caption,cut\nb.jpg,a cat,True\n")
    assert cli("data", "join", tmp_path / "a.csv")[0] == 0
    assert [*csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())] == [
        ["image", "caption", "by", "cut"],
        ["a.jpg", "'=a dog, wet", "me", ""],
        ["b.jpg", "a cat", "", "True"],
    ]


def test_rows_that_are_not_yet_kept_survive_a_join(cli, tmp_path, capsys):
    write(tmp_path / "a.shard-1-of-2.csv", "image,caption,keep\na.jpg,read,x\nb.jpg,unread,\n")
    write(unread := tmp_path / "a.shard-2-of-2.csv", "image,caption\nc.jpg,unread\n")
    whole = tmp_path / "a.csv"
    assert len(captions_in(whole)) == 2
    assert f"they have no keep:\n  {unread}\nAdd it" in capsys.readouterr().err
    assert cli("data", "join", whole)[0] == 0
    rows = whole.read_text("utf-8-sig").splitlines()
    assert rows == ["image,caption,keep", "a.jpg,read,x", "b.jpg,unread,", "c.jpg,unread,"]
    assert captions_in(whole) == [("a.jpg", "read")]
