"""What tuwen 0.1.0 stored, with what it made of it. Never write these again.

Each folder is the run of its line in commands.json. All but `finished` and `sweep` were stopped
at step 6, and NAME.history.csv is of the same run left alone.
"""

import csv
import shutil

import numpy as np
import pytest
from helpers import PROJECT, compose, read_history, read_json, read_predictions
from PIL import Image

import tuwen
from tuwen.data.shapes import generate_shapes
from tuwen.experiment.train import train

STORED = PROJECT / "tests/fixtures/release_0.1.0"
COMMANDS, OUTPUTS = read_json(STORED / "commands.json"), read_json(STORED / "outputs.json")


@pytest.fixture
def photos():
    return [generate_shapes(40) / f"{number:05}.png" for number in range(3)]


@pytest.mark.parametrize("name", ["finished", "transformer", "dual_attention", "ensemble"])
def test_a_captioner_gives_its_recorded_captions(name, photos, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    for number, member in enumerate(["finished", "transformer"] * (name == "ensemble")):
        shutil.copytree(STORED / member / "model", folder / f"members/{number}")
    found = [best for best, *_ in tuwen.load(folder, "cpu").candidates(photos)]
    assert [c.text for c in found] == [line["caption"] for line in OUTPUTS[name]]
    assert [c.score for c in found] == pytest.approx([c["score"] for c in OUTPUTS[name]], abs=1e-3)


def test_the_storyteller_tells_its_recorded_story(photos):
    assert tuwen.load(STORED / "story", "cpu").tell(photos) == OUTPUTS["story"]


def test_the_painter_draws_its_recorded_picture():
    (drawn,) = tuwen.load(STORED / "gan", "cpu").draw("a red circle")
    stored = Image.open(STORED / "gan.png")
    assert np.abs(np.asarray(drawn, int) - np.asarray(stored, int)).max() <= 1


def test_the_finished_run_is_finished_and_scores_the_same_again(tmp_path, cli):
    folder = shutil.copytree(STORED / "finished", tmp_path / "run")
    stored = read_json(folder / "metrics.json")
    assert train(compose(*COMMANDS["finished"].split(), f"run_dir={folder}")) == stored
    assert cli("evaluate", folder, "--out", tmp_path / "again")[0] == 0
    assert read_json(tmp_path / "again/metrics.json")["test"] == stored["test"]
    again, before = (read_predictions(run) for run in (tmp_path / "again", folder))
    assert [line["caption"] for line in again] == [line["caption"] for line in before]


@pytest.mark.parametrize("name", ["transformer", "dual_attention", "story", "gan", "adding"])
def test_a_half_finished_run_resumes(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert train(compose(*COMMANDS[name].split(), f"run_dir={folder}"))["resumed_at"] == [6]
    rows = read_history(folder)
    whole = list(csv.DictReader((STORED / f"{name}.history.csv").read_text().splitlines()))
    assert [(r["step"], r["lr"]) for r in rows] == [(r["step"], r["lr"]) for r in whole]
    # A stage is trained again here, in a precision that depends on the processor.
    tolerance = 0.1 if name in ("dual_attention", "gan") else 1e-3
    loss = "train/discriminator_loss" if name == "gan" else "train/loss"
    assert float(rows[1][loss]) == pytest.approx(float(whole[1][loss]), rel=tolerance)


def test_the_sweep_has_its_table(cli):
    rows = list(csv.DictReader(cli("table", STORED / "sweep", "--format", "csv")[1].splitlines()))
    assert [(row["model.cell"], row["seeds"]) for row in rows] == [("indrnn", "2"), ("lstm", "2")]
    errors = [read_json(STORED / f"sweep/{job}/metrics.json")["test"]["mse"] for job in range(4)]
    assert [float(row["mse"]) for row in rows] == pytest.approx(np.reshape(errors, (2, 2)).mean(1))


def test_a_new_seed_joins_the_stored_seeds_in_their_row(tmp_path, cli):
    train(compose(*COMMANDS["adding"].split(), "seed=2", f"run_dir={tmp_path / 'run'}"))
    table = cli("table", STORED / "sweep", tmp_path / "run", "--format", "csv")[1]
    assert [row["seeds"] for row in csv.DictReader(table.splitlines())] == ["3", "2"]


@pytest.mark.slow
def test_a_gan_from_before_the_gates_resumes_without_them_whatever_the_default(tmp_path):
    folder = shutil.copytree(STORED / "gan", tmp_path / "gan")
    config = compose(*COMMANDS["gan"].split(), f"run_dir={folder}", "model.gates=true")
    assert train(config)["resumed_at"] == [6]
    assert not tuwen.load(folder, "cpu").settings["gates"]
