"""The page on correcting captions and fine-tuning, with a tiny model in place of `everyday`."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from helpers import PROJECT, compose, load_data, make_scenes, read_json, write
from manual_pages import blocks, commands, save_files
from servers import served
from vlm_families import save_models

import tuwen
from tuwen.captioning import checking
from tuwen.captioning.vlm.storage import store_adapter
from tuwen.decoding.search import Search
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.model_folder import write_model

ENGLISH, CHINESE = (PROJECT / f"docs/correct_and_tune{suffix}.md" for suffix in ("", ".zh"))
SCORING = ["scoring.tokenizer=space", "scoring.meteor=false"]
SMALLER = {
    "train": [*SCORING, "preset=demo", "trainer.max_epochs=3", "search.max_length=4"],
    "evaluate": SCORING,
    "compare": ["--tokenizer", "space", "--json"],
}
CORRECTED = "a red circle", "a red square"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tuwen.load(tiny_vlm(), precision="float32").adapted(
        Lora(**compose("experiment=vlm_lora").model.lora)
    )
    model.search = Search(beam_size=1, max_length=4)
    write_model(Path("everyday"), *store_adapter(model))  # which comes before the shipped one
    siglip = save_models(tmp_path / "checkers", ["red"])["siglip"][0]
    monkeypatch.setitem(checking.DEFAULT_MODELS, "en", str(siglip))

    def run(words):
        status, printed, notes = cli(*words, *SMALLER.get(words[0], []))
        assert status == 0, notes
        return printed

    return run


def by_fit(file):
    rows = csv.DictReader(Path(file).read_text("utf-8-sig").splitlines())
    return sorted(rows, key=lambda row: float(row["fit"]))


def test_both_languages_have_the_same_commands_and_table():
    assert commands(CHINESE) == commands(ENGLISH)
    assert blocks(CHINESE, "csv") == blocks(ENGLISH, "csv")


@pytest.mark.slow
def test_the_loop_goes_from_a_spreadsheet_to_a_server(run, tmp_path, capsys):
    caption, check, _, train, evaluate, compare, again, prefixed, serve = commands(ENGLISH)
    photos = make_scenes(Path("PHOTOS"), [f"{number}.jpg" for number in range(210)])
    run(caption)
    rows, columns = by_fit("PHOTOS/captions.csv"), blocks(ENGLISH, "csv")[0].split()[0].split(",")
    assert [*rows[0]][:4] == columns[:4]
    with open("PHOTOS/captions.csv", "w", encoding="utf-8-sig", newline="") as file:
        (sheet := csv.DictWriter(file, columns, extrasaction="ignore")).writeheader()
        for number, row in enumerate(rows[:200]):
            sheet.writerow(row | {"caption": CORRECTED[number % 2], "keep": "x"})
        sheet.writerows(rows[200:])

    for words in (check, train, evaluate):
        run(words)
    trained_on = {record.name for record in load_data("folder", "PHOTOS").read()}
    assert trained_on == {row["image"] for row in rows[:200]}
    assert json.loads(run(compare))["protocol"]["photos"] >= 30
    before, after = (read_json(Path(f"runs/{n}/metrics.json"))["test"] for n in ("before", "mine"))
    assert after["bleu1"] > before["bleu1"] + 20

    run(again)
    captions = {row["image"]: row["caption"] for row in by_fit("PHOTOS/second.csv")}
    assert captions.keys() == {row["image"] for row in rows}  # so its rows fit in captions.csv
    assert len(load_data("folder", "PHOTOS").read()) == 200
    assert run(prefixed).count("\tsks style, ") == len(captions) == 210
    shutil.copy(photos[0], "photo.jpg")
    client = save_files(PROJECT / "docs/serving.md")["client.py"].decode()
    with served(tmp_path, *serve[1:]) as server:
        exec(client.replace("http://127.0.0.1:8000/v1", server.url).replace("everyday", "mine"), {})
    assert capsys.readouterr().out == f"{captions[photos[0].name]}\n"


@pytest.mark.slow
def test_side_files_that_were_read_are_a_dataset(run):
    make_scenes(Path("PHOTOS"), [f"{number}.jpg" for number in range(5)])
    run(commands(ENGLISH)[2])
    worst = [Path(row["image"]) for row in by_fit("review.csv")[:3]]
    Path("READ").mkdir()
    for photo in worst:
        assert photo.with_suffix(".txt").read_text("utf-8").strip()
        for file in (photo, write(photo.with_suffix(".txt"), CORRECTED[0])):
            shutil.move(file, "READ")
    found = {record.name: record.captions for record in load_data("folder", "READ").read()}
    assert found == {photo.name: CORRECTED[:1] for photo in worst}
