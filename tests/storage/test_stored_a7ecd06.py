"""Folders that earlier releases wrote. Never write these again: add a folder for a new version.

Each is the run of its line in commands.json with SHARED, less the files that nothing reads back.
"""

import csv
import shutil

import numpy as np
import pytest
from helpers import PROJECT, compose, read_history, read_json, read_predictions
from PIL import Image

import tuwen
from tuwen.captioning.ensemble import Ensemble
from tuwen.data.shapes import generate_shapes
from tuwen.experiment.train import train

STORED = PROJECT / "tests/fixtures/format_1"
COMMANDS = read_json(STORED / "commands.json")
SHARED = [
    *("data.photos=40", "data.batch_size=8", "trainer.accelerator=cpu"),
    *("trainer.precision=32-true", "backbone.precision=float32"),
]


@pytest.mark.parametrize("name", ["deep_nic", "transformer", "dual_attention", "story"])
@pytest.mark.slow
def test_a_stored_model_writes_what_it_wrote(name, tmp_path, cli):
    assert cli("evaluate", STORED / name, "--out", tmp_path / "again", "--device", "cpu")[0] == 0
    texts, stored = (
        [line.get("story") or line["caption"] for line in read_predictions(folder)]
        for folder in (tmp_path / "again", STORED / name)
    )
    assert texts == stored


def test_a_stored_painter_draws_what_it_drew():
    painter, files = tuwen.load(STORED / "gan", "cpu"), sorted(STORED.glob("gan/pictures/*.png"))
    assert len(files) == 8
    for stored in map(Image.open, files):
        (drawn,) = painter.draw([stored.info["prompt"]], seed=int(stored.info["seed"]))
        assert np.abs(np.asarray(drawn, int) - np.asarray(stored, int)).max() <= 1


def test_a_stored_ensemble_opens(tmp_path):
    folder = shutil.copytree(STORED / "ensemble", tmp_path / "ensemble")
    members = [STORED / "deep_nic/model", STORED / "transformer/model"]
    for number, member in enumerate(members):
        shutil.copytree(member, folder / f"members/{number}")
    photo, joined = generate_shapes(40) / "00000.png", Ensemble(list(map(tuwen.load, members)))
    assert tuwen.load(folder).caption(photo) == joined.caption(photo)


@pytest.mark.parametrize("name", ["deep_nic", "story", "gan"])
@pytest.mark.slow
def test_a_stored_run_trains_on(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    longer = [*COMMANDS[name].split(), *SHARED, "trainer.max_epochs=2", f"run_dir={folder}"]
    assert train(compose(*longer))["resumed_at"] == [4]
    first, _ = read_history(folder)
    assert first == read_history(STORED / name)[0]


@pytest.mark.parametrize("name", [*COMMANDS, "sweep"])
def test_a_stored_run_has_its_row(name, cli):
    status, table, _ = cli("table", STORED / name, "--format", "csv")
    scores = read_json(next((STORED / name).rglob("metrics.json")))["test"]
    (row,) = csv.DictReader(table.splitlines())
    shown = {key: float(row[key]) for key in scores if key in row}
    assert status == 0
    assert shown and shown.items() <= scores.items()
