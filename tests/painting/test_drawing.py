import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import read_history, read_json, read_predictions, write
from PIL import Image

import tuwen
from tuwen.painting.gan_painter import seeded_noise


def drawn(cli, *arguments):
    status, out, errors = cli("draw", *arguments, "--json")
    assert status == 0, errors
    return [json.loads(line) for line in out.splitlines()]


@pytest.mark.slow
def test_the_run_learns_and_reports_beside_real_photos_and_chance(shared_run):
    sizes = ["data.photos=300", "text_encoder.batch_size=12", "trainer.max_epochs=10"]
    gan_run = shared_run("longer_gan", "experiment=dfgan_cbam", *sizes)
    metrics, history = read_json(gan_run / "metrics.json"), read_history(gan_run)
    real, chance = (metrics["baselines"]["test"][name]["fd_tiny"] for name in ("real", "chance"))
    assert real < metrics["test"]["fd_tiny"] < chance
    best = min(float(row["val/fd_tiny"]) for row in history if row["val/fd_tiny"])
    assert metrics["val"]["fd_tiny"] == pytest.approx(best, rel=1e-2)
    retrieval = metrics["text_encoder"]["test"]
    assert retrieval["photo_to_text"] > 5 * 100 / retrieval["candidates"]
    protocol = metrics["protocol"]["test"]
    assert (protocol["samples"], protocol["real_pictures"]) == (60, 30)
    assert protocol["absent"].keys() == {"inception_score", "r_precision"}
    page = (gan_run / "report.html").read_text("utf-8")
    assert all(part in page for part in ("Epoch 1<", "Epoch 10<", "test: real photos"))


def test_evaluate_repeats_the_runs_scores(cli, gan_run, tmp_path):
    scores = json.loads(cli("evaluate", gan_run, "--json", "--out", tmp_path / "out")[1])
    assert scores["fd_tiny"] == read_json(gan_run / "metrics.json")["test"]["fd_tiny"]
    assert (tmp_path / "out/report.html").exists()
    other = [
        "data=demo",
        "data.photos=40",
    ]
    assert "(real " in cli("evaluate", gan_run / "model", *other)[1]


def test_a_seed_repeats_its_picture_whatever_else_is_drawn(cli, gan_run, tmp_path, empty_cache):
    model, line = (
        shutil.copytree(gan_run / "model", tmp_path / "moved"),
        read_predictions(gan_run)[3],
    )
    lines = drawn(
        cli, model, "a red circle", line["prompt"], "--seed", 0, "--count", 2, "--out", tmp_path
    )
    assert [each["seed"] for each in lines] == [0, 1, 2, 3]
    contents = [Path(each["image"]).read_bytes() for each in lines]
    assert len(set(contents)) == 4 and contents[3] == Path(line["image"]).read_bytes()
    (alone,) = tuwen.load(model).draw([line["prompt"]], seed=3, out=tmp_path / "again")
    with Image.open(alone.info["path"]) as saved:
        assert saved.text == {"prompt": line["prompt"], "seed": "3"}
    assert alone.info["path"].read_bytes() == contents[3]
    assert not any(str(gan_run.parents[1]).encode() in f.read_bytes() for f in model.iterdir())


def test_no_prompt_leaves_the_folder_and_no_picture_is_replaced(cli, gan_run, tmp_path):
    prompts = ["../../red", "/red", "red", "..\\red\0", "red " + "𠀀" * 500]
    out = tmp_path / "a/b"
    paths = [
        line["image"] for _ in range(2) for line in drawn(cli, gan_run, *prompts, "--out", out)
    ]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(set(paths)) == len(files) == 10 and {path.parent for path in files} == {out}


def test_prompts_from_a_file_a_sheet_and_unknown_words(cli, gan_run, tmp_path):
    file = write(tmp_path / "prompts.txt", "\ufeffA red circle.\r\n\r\n a\xa0blue 斑马 \r\n")
    status, out, errors = cli("draw", gan_run, "--file", file, "--sheet", "--out", tmp_path)
    assert (status, len(out.splitlines())) == (0, 2) and "'a blue 斑马': 斑马." in errors
    assert (tmp_path / "sheet.png").exists()


def test_interpolation_runs_from_one_picture_to_the_other(gan_run):
    painter, prompts = tuwen.load(gan_run), ["a red circle", "a blue square"]
    between = np.array(painter.interpolate(*prompts, steps=3, seed=5))
    assert np.array_equal(between[::2], [painter.draw(each, seed=5)[0] for each in prompts])
    assert len(np.unique(between, axis=0)) == 3


def test_truncation_bounds_the_noise_and_keeps_its_order():
    free, bound = seeded_noise(500, 0), seeded_noise(500, 0, truncation=0.5)
    assert 0.45 < bound.abs().max() <= 0.5 and torch.equal(free.argsort(), bound.argsort())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a red circle", "zebra"], "no word of 'zebra'"),
        ([" "], "no word"),
        ([], "at least one prompt"),
        (["red", "--count", 0], "count must be"),
        (["red", "--count", 10**9], "over the limit"),
        (["red", "--seed", -1], "seed must be"),
        (["red", "--truncation", "nan"], "truncation must be"),
        (["red", "--interpolate", 4], "two prompts"),
        (["red " * 999], "2000 characters"),
    ],
)
def test_a_mistake_draws_nothing(cli, gan_run, tmp_path, arguments, message):
    status, out, errors = cli("draw", gan_run, *arguments, "--out", tmp_path / "out")
    assert (status, out) == (1, "") and message in errors and not (tmp_path / "out").exists()


def test_the_wrong_command_names_the_right_one(cli, gan_run, tmp_path):
    assert "tuwen draw" in cli("caption", gan_run, tmp_path)[2]
