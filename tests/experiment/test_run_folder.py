"""Which run a folder holds."""

import csv
import shutil

import pytest
import yaml
from helpers import PROJECT, copy_photo, make_scenes, quick, read_json, run_training, write

from tuwen import UserError
from tuwen.experiment import evaluate
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.train import train


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = shutil.copytree(PROJECT / "examples/own_project", tmp_path / "project")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(folder)

    def run(name, *settings):
        return train(ConfigLoader(folder / "conf").compose(quick(folder / name, *settings)))

    return folder, run


@pytest.mark.slow
def test_edited_code_is_another_run_unless_that_is_allowed(project, cli):
    folder, run = project
    run("first", "experiment=gru", "scoring.tokenizer=space")
    write(folder / "gru.py", (folder / "gru.py").read_text().replace(".tanh()", ".relu()"))
    with pytest.raises(UserError, match=r"(?s)the code of gru changed.*allow_changed_code"):
        run("first", "experiment=gru", "scoring.tokenizer=space")

    run("second", "experiment=gru", "scoring.tokenizer=space", "seed=1")
    table = cli("table", "first", "second", "--format", "csv")[1]
    assert [row["seeds"] for row in csv.DictReader(table.splitlines())] == ["1", "1"]

    allowed = ["experiment=gru", "scoring.tokenizer=space", "allow_changed_code=true"]
    assert run("first", *allowed, "trainer.max_epochs=2")["resumed_at"]
    assert "earlier_inputs" in read_json(folder / "first/provenance.json")["resumes"][0]


@pytest.mark.slow
def test_an_own_tasks_settings_decide_its_run(project, cli):
    _, run = project
    run("first", "experiment=colourise")
    with pytest.raises(UserError, match=r"tasks\.colourise\.seed: null -> 5"):
        run("first", "experiment=colourise", "tasks.colourise.seed=5")
    run("second", "experiment=colourise", "seed=1")
    table = cli("table", "first", "second", "--format", "csv")[1]
    assert [row["seeds"] for row in csv.DictReader(table.splitlines())] == ["2"]


@pytest.mark.slow
def test_a_run_from_before_copies_were_grouped_keeps_its_split_in_every_resume(tmp_path, cli):
    photos = make_scenes(tmp_path, [f"{n}.png" for n in range(20)])
    photos += [copy_photo(photo, tmp_path / f"{photo.stem} (1).jpg") for photo in photos]
    rows = "".join(f"{photo.name},a scene {n % 2}\n" for n, photo in enumerate(photos))
    write(tmp_path / "captions.csv", f"image,caption\n{rows}")
    run, data = tmp_path / "run", ["data=folder", f"data.root={tmp_path}", "preset=demo"]
    first = run_training(run, *data, "data.group_copies=false", "data.seen_photos=score")
    config = yaml.safe_load((run / "config.yaml").read_text())
    del config["data"]["group_copies"], config["data"]["seen_photos"]
    write(run / "config.yaml", yaml.safe_dump(config))

    for epochs in (2, 3):
        later = run_training(run, *data, f"trainer.max_epochs={epochs}")
        assert later["protocol"] == first["protocol"]
    seen = first["protocol"]["test"]["seen_photos_scored"]
    assert f"has trained on {seen} of" in cli("evaluate", run)[2]


def test_an_interrupted_evaluation_can_be_repeated(english_run, tmp_path, monkeypatch, cli):
    def interrupt(*_):
        raise KeyboardInterrupt

    command = ["evaluate", english_run, "data.max_photos=4", "--out", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "write_outputs", interrupt)
        assert cli(*command)[0] == 130
    assert cli(*command)[0] == 0
    assert "is not empty" in cli(*command)[2]


def test_the_final_evaluation_takes_batches_of_the_size_that_was_asked_for(
    english_run, monkeypatch
):
    from tuwen.captioning.decoder_captioner import DecoderCaptioner

    sizes, describe = [], DecoderCaptioner.describe

    def counting(self, features, *rest):
        sizes.append(len(features.vector))
        return describe(self, features, *rest)

    monkeypatch.setattr(DecoderCaptioner, "describe", counting)
    evaluate.evaluate_model(english_run, ["data.max_photos=7", "data.eval_batch_size=3"])
    assert sizes == [3, 3, 1]
