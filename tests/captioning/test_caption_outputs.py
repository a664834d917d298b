"""Captions as CSV, COCO results and files beside the photos."""

import csv
import json
from pathlib import Path

import pytest
from helpers import load_data, make_photos, read_json, write

import tuwen
from tuwen.captioning.checking import CaptionChecker
from tuwen.captioning.outputs import write_captions
from tuwen.data.caption_files import read_captions


def caption(cli, run, *arguments):
    status, out, errors = cli("caption", run, *arguments, "--json")
    return status, [json.loads(line) for line in out.splitlines()], errors


def test_a_spreadsheet_gets_text_and_paths_that_still_work(tmp_path):
    lines = [{"image": "=a.jpg", "caption": '=1+1, "x"'}, {"image": "狗.jpg", "caption": "一只狗"}]
    write_captions(tmp_path / "out.CSV", lines)
    rows = [*csv.reader((tmp_path / "out.CSV").read_text("utf-8").splitlines())]
    assert rows == [["\ufeffimage", "caption"], ["./=a.jpg", '\'=1+1, "x"'], ["狗.jpg", "一只狗"]]


def test_coco_results_have_the_photos_numbers(cli, english_run, tmp_path):
    names = ["000000000007.jpg", "COCO_test2014_000000000042.jpg", "狗.png"]
    photos, out = make_photos(tmp_path, names), tmp_path / "results.json"
    status, lines, _ = caption(cli, english_run, *photos, tmp_path / "gone.jpg", "--out", out)
    assert status == 1 and out.read_bytes().isascii()
    ids = zip([7, 42, "狗.png"], lines, strict=True)
    assert read_json(out) == [{"image_id": n, "caption": line["caption"]} for n, line in ids]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl"])
def test_each_file_can_be_scored(cli, english_run, tmp_path, suffix):
    photos = make_photos(tmp_path, ["001.jpg", "COCO_val2014_000000000042.jpg"])
    out = tmp_path / f"out{suffix}"
    _, lines, _ = caption(cli, english_run, *photos, "--out", out)
    truth = write(tmp_path / "t.json", {Path(n["image"]).name: [n["caption"]] for n in lines})
    scores = cli("score", truth, out, "--tokenizer", "space", "--no-meteor", "--json")[1]
    assert json.loads(scores)["bleu1"] == pytest.approx(100)


def test_a_file_is_replaced_only_when_asked_and_never_by_nothing(cli, english_run, tmp_path):
    (photo,), out = make_photos(tmp_path, ["a.jpg"]), write(tmp_path / "out.jsonl", "mine")
    assert "--overwrite" in caption(cli, english_run, photo, "--out", out)[2]
    assert caption(cli, english_run, tmp_path / "typo", "--out", out, "--overwrite")[0] == 1
    assert out.read_text() == "mine"
    status, lines, _ = caption(cli, english_run, photo, "--out", out, "--overwrite")
    assert (status, [read_json(out)]) == (0, lines)


@pytest.mark.parametrize(("out", "message"), [("a.json", "share an image_id"), ("a.xlsx", ".csv")])
def test_a_file_that_cannot_be_written_is_refused_first(cli, tmp_path, out, message):
    make_photos(tmp_path, ["cats/1.jpg", "dogs/1.jpg"])
    assert message in cli("caption", "no-model", tmp_path, "--out", tmp_path / out)[2]


def test_files_beside_the_photos_are_a_dataset_and_spare_the_users(cli, english_run, tmp_path):
    make_photos(tmp_path, ["a.jpg", "b.jpg", "b.png", "c.jpg", "d.jpg"])
    mine = [write(tmp_path / name, "mine") for name in ("c.TXT", "d.jpg.txt")]

    def stored():
        return {str(r.path): r.captions[0] for r in load_data("folder", tmp_path).read()}

    status, lines, errors = caption(cli, english_run, tmp_path, "--beside")
    written = {line["image"]: line["caption"] for line in lines}
    assert status == 0 and all(file.name in errors for file in mine)
    assert stored() == written | {str(tmp_path / f"{name}.jpg"): "mine" for name in "cd"}
    caption(cli, english_run, tmp_path, "--beside", "--overwrite")
    assert stored() == written
    names = {file.name for file in tmp_path.glob("*.txt")}
    assert names == {"a.txt", "b.jpg.txt", "b.png.txt", "d.jpg.txt"}


def test_a_file_that_cannot_go_beside_its_photo_loses_no_other(cli, english_run, tmp_path):
    make_photos(tmp_path, ["a.jpg", "b.jpg"])
    write(tmp_path / "a.txt/in the way", "")
    out = tmp_path / "out.json"
    status, _, errors = caption(cli, english_run, tmp_path, "--beside", "--overwrite", "--out", out)
    assert status == 1 and "a.txt" in errors
    assert (tmp_path / "b.txt").exists() and len(read_json(out)) == 2


def test_the_shell_completes_a_command(cli, monkeypatch):
    monkeypatch.setenv("_TUWEN_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "tuwen data fe")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert cli()[1].split() == ["fetch"]


@pytest.mark.parametrize(
    ("typed", "start"),
    [("@sks,", "@sks, "), ("sks\n dog ", "sks dog "), ("水墨画，", "水墨画，"), (" ", "")],
)
def test_a_prefix_is_in_every_output_but_is_not_checked(
    cli, english_run, tmp_path, monkeypatch, typed, start
):
    (photo,), checked = make_photos(tmp_path, ["a.jpg"]), []
    monkeypatch.setattr(CaptionChecker, "load", lambda *_: None)
    monkeypatch.setattr(CaptionChecker, "__call__", lambda *call: checked.append(call[2]) or {})
    files = "--out", tmp_path / "out.csv", "--beside"
    _, (line,), _ = caption(cli, english_run, photo, "--prefix", typed, "--check", *files)
    assert checked == [tuwen.load(english_run).caption(photo)]
    (row,), beside = read_captions(tmp_path / "out.csv"), (tmp_path / "a.txt").read_text("utf-8")
    assert line["caption"] == row.caption == beside.strip() == start + checked[0]
