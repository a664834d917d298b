"""`tuwen evaluate --images`, beside the run whose protocol it takes."""

import json
import shutil

import pytest
from helpers import read_json, read_predictions, write
from PIL import Image
from vlm_families import save_models

import tuwen


@pytest.fixture
def drawn(cli, gan_run, tmp_path):
    """The run's own pictures, as any system's."""
    prompts = cli("data", "prompts", "--like", gan_run)[1].splitlines()
    return tuwen.load(gan_run).draw(prompts, tmp_path / "drawn")


@pytest.fixture
def evaluate(cli, gan_run, tmp_path):
    def run(*more):
        arguments = "--images", tmp_path / "drawn", "--like", gan_run, "--json", *more
        status, out, errors = cli("evaluate", *arguments)
        return {} if status else json.loads(out), errors

    return run


def test_a_runs_own_pictures_get_its_scores_and_a_row_in_its_table(
    cli, gan_run, drawn, evaluate, tmp_path
):
    tuwen.load(gan_run).draw(["red", drawn[0].info["prompt"]], tmp_path / "drawn", seed=500)
    scores, errors = evaluate("--out", tmp_path / "row")
    metrics = read_json(gan_run / "metrics.json")
    assert {key: scores[key] for key in metrics["test"]} == pytest.approx(metrics["test"], rel=1e-2)
    assert scores["protocol"]["unused_pictures"] == 2 and "red-seed500.png" in errors
    assert scores["protocol"]["training_photos"] == "unknown"
    kept, own = (
        [(line["prompt"], line["seed"]) for line in read_predictions(folder)]
        for folder in (tmp_path / "row", gan_run)
    )
    assert kept == own
    _, *rows = cli("table", gan_run, tmp_path / "row", "--format", "csv")[1].splitlines()
    assert len(rows) == 2 and "drawn" in rows[1]


@pytest.mark.slow
def test_larger_pictures_in_another_layout_are_scored_at_the_runs_size(drawn, evaluate, tmp_path):
    before, _ = evaluate()
    shutil.rmtree(folder := tmp_path / "drawn")
    write(folder / "prompts.txt", "\n".join(each.info["prompt"].upper() for each in drawn))
    for number, picture in enumerate(drawn):
        wide = Image.new("RGB", (48, 32), "green")
        wide.paste(picture, (8, 0))
        wide.save(folder / f"{number:03}.png")
    after, _ = evaluate("--out", tmp_path / "row")
    assert after["protocol"] == before["protocol"]
    assert after["fd_tiny"] == pytest.approx(before["fd_tiny"], rel=0.05)
    assert "seed" not in read_predictions(tmp_path / "row")[0]
    assert "(seed" not in (tmp_path / "row/report.html").read_text("utf-8")
    Image.new("RGB", (48, 32)).save(folder / "000.png")
    smaller, _ = evaluate("scoring.image_size=16")
    assert (smaller["protocol"]["image_size"], smaller["protocol"]["blanked_pictures"]) == (16, 1)


@pytest.mark.slow
def test_other_prompts_than_a_runs_never_share_its_table(cli, gan_run, drawn, evaluate, tmp_path):
    for picture in drawn[12:]:
        picture.info["path"].unlink()
    assert "It has the first 12, which scoring.samples=12" in evaluate()[1]
    assert "prompts_fingerprint" not in evaluate("scoring.samples=12")[0]["protocol"]
    drawn[0].info["path"].unlink()
    assert "--subset scores the 11" in evaluate()[1]
    evaluate("--subset", "--out", tmp_path / "runs/some")
    cli("evaluate", gan_run, "scoring.samples=11", "--out", tmp_path / "runs/first")
    assert cli("table", tmp_path / "runs", "--format", "markdown")[1].count("| name") == 2


@pytest.mark.slow
def test_r_precision_and_clipscore_are_the_runs_too(cli, gan_run, drawn, evaluate, tmp_path):
    words = {word for picture in drawn for word in picture.info["prompt"].split()}
    siglip = save_models(tmp_path / "models", sorted(words))["siglip"][0]
    scoring = [f"scoring.{key}={siglip}" for key in ("r_precision", "clip_model")]
    scoring.append("scoring.scores=[clipscore]")
    of_run, given = (
        json.loads(cli("evaluate", gan_run, *scoring, "--json")[1]),
        evaluate(*scoring)[0],
    )
    for key in ("r_precision", "clipscore"):
        assert given[key] == pytest.approx(of_run[key], abs=0.01)
    about = read_json(file := shutil.copytree(gan_run / "model", tmp_path / "m") / "model.json")
    write(file, about | {"trained_with": "siglip"})
    taught = json.loads(cli("evaluate", file.parent, "--like", gan_run, *scoring, "--json")[1])
    assert taught["protocol"]["absent"]["clipscore"] == "siglip took part in training"


def test_options_of_the_wrong_kind_are_refused(cli, gan_run, drawn, evaluate, tmp_path):
    assert "--guidance is for a model" in evaluate("--guidance", 0)[1]
    assert "--images takes" in cli("evaluate", tmp_path / "drawn")[2].replace("`", "")
    assert "--like takes the folder of a run" in cli("evaluate", gan_run, "--like", tmp_path)[2]
    assert "for a pipeline of diffusers" in cli("draw", gan_run, "red", "--guidance", 0)[2]
    ballot = "compare", gan_run, gan_run, "--ballot", "--out", tmp_path / "b.html"
    assert "Add --images" in cli(*ballot)[2]
    assert "the same pictures in every pair" in cli(*ballot, "--images")[2]
