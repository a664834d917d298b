"""examples/own_project, as its page in the manual uses it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from helpers import PROJECT, make_photos, quick, read_history, read_json, run_python, write

PACKAGES = ["tuwen", "lightning_modules", "datamodules", "callbacks", "conf"]
NO_CACHES = shutil.ignore_patterns("__pycache__")
OWN = ["--config-dir", "conf"]


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    source = PROJECT / getattr(request, "param", "examples") / "own_project"
    folder = shutil.copytree(source, tmp_path / "我的 project")
    write(folder / "callbacks.py", "raise SystemExit('the wrong callbacks')")
    write(folder / "conf/config.yaml", "another: program")
    captions = ["a dog runs", "a cat sleeps"]
    make_photos(folder / "photos", [f"{captions[n % 2]}/{n}.png" for n in range(30)])
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield folder
    for module in ("gru", "named_folders", "colourise", "colour_precision"):
        sys.modules.pop(module, None)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")  # a copy, since setuptools builds in place
    for name in PACKAGES:
        shutil.copytree(PROJECT / name, source / name, ignore=NO_CACHES)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    pip("wheel", "--no-build-isolation", "--wheel-dir", source / "dist", source)
    return next(source.glob("dist/*.whl"))


def pip(command, *arguments):
    done = run_python("-m", "pip", command, "--no-deps", "--no-index", *arguments)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_wheel_has_every_file(wheel):
    source = wheel.parents[1]
    files = {p for name in PACKAGES for p in (source / name).rglob("*") if p.is_file()}
    assert files - {source / name for name in ZipFile(wheel).namelist()} == set()


@pytest.mark.slow
def test_the_installed_command_works_beside_the_users_own_files(wheel, project, tmp_path):
    site = tmp_path / "site"
    pip("install", "--target", site, wheel)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    found = run(sys.executable, "-c", "import tuwen; print(tuwen.__file__)")
    assert site in Path(found.strip()).parents
    run(sys.executable, "-m", "tuwen", "train", *quick("run"))
    line = run(site / "bin/tuwen", "caption", "run", "photos/a dog runs/0.png", "--json")
    assert json.loads(line)["caption"]


@pytest.mark.parametrize("step", ["put_working_folder_last", "search_working_folder"])
def test_the_users_callbacks_hide_nothing_of_this_install(step, project):
    code = f"import tuwen.own_code as o; o.{step}(); import callbacks"
    safe_path = ["-P"] if step == "search_working_folder" else []  # as the `tuwen` script has it
    assert run_python(*safe_path, "-c", code, cwd=project).stderr == ""


@pytest.mark.parametrize("project", ["examples", "tests/fixtures/release_a9e38b3"], indirect=True)
@pytest.mark.slow
def test_an_own_model_trains_on_an_own_dataset_and_is_used(project, cli):
    data = ["data=named_folders", "data.root=.", "preset=demo"]
    assert cli("data", "check", *OWN, *data)[0] == 0
    settings = ["experiment=gru", *data, "scoring.tokenizer=space", "data.batch_size=4"]
    assert cli("train", *OWN, *quick("first", *settings))[0] == 0
    further = quick("second", *settings, "init_from=first", "trainer.max_epochs=6")
    assert cli("train", *OWN, *further)[0] == 0

    sys.path.remove(str(project))
    del sys.modules["gru"], sys.modules["named_folders"]
    photo = "photos/a dog runs/0.png"
    assert "--allow-custom-code" in cli("caption", "second", photo)[2]
    _, line, _ = cli("caption", "second", photo, "--json", "--allow-custom-code")
    assert json.loads(line)["caption"] in ("a dog runs", "a cat sleeps")
    stored = read_json(project / "second/metrics.json")["test"]
    for again in ([], [*OWN, *data[:2], "scoring.tokenizer=space", "scoring.meteor=false"]):
        _, line, _ = cli("evaluate", "second", "--json", "--allow-custom-code", *again)
        assert json.loads(line)["rouge_l"] == stored["rouge_l"]


@pytest.mark.slow
def test_a_sweeps_processes_find_an_own_model(project, cli):
    settings = quick("sweep", "experiment=gru", "scoring.tokenizer=space")
    assert cli("train", "-m", *OWN, *settings)[0] == 0
    assert read_json(project / "sweep/0/model/model.json")["decoder"]["class"] == "gru.GRUDecoder"


def test_an_own_preset_sizes_an_own_experiment(project, cli):
    write(project / "conf/experiment/small.yaml", "# @package _global_\npresets: small")
    page = (PROJECT / "docs/own_project.md").read_text(encoding="utf-8")
    write(project / "conf/preset/cpu/small.yaml", page.split("```yaml\n")[1].split("```")[0])
    settings = cli("train", *OWN, "experiment=small", "preset=cpu", "--cfg")[1]
    assert "max_epochs: 6" in settings and "dinov2-small" in settings


def test_a_choice_that_a_built_in_one_hides_is_named(project, cli):
    write(project / "conf/model/deep_nic.yaml", "depth: 99")
    write(project / "conf/preset/cpu/nic.yaml", "")
    _, settings, notes = cli("train", *OWN, "experiment=deep_nic", "--cfg")
    assert "depth: 99" not in settings
    assert notes.count("nic.yaml") == 2 and "gru.yaml" not in notes


def test_an_own_task_trains_resumes_and_is_evaluated_and_tabulated(project, cli):
    for epochs in (1, 3):
        settings = quick("run", "experiment=colourise", f"trainer.max_epochs={epochs}")
        assert cli("train", *OWN, *settings)[0] == 0
    metrics, losses = read_json(project / "run/metrics.json"), read_history(project / "run")
    assert metrics["resumed_at"] == [1]
    assert metrics["val"]["mse"] == pytest.approx(min(float(row["val/loss"]) for row in losses))
    assert "--allow-custom-code" in cli("evaluate", "run")[2]
    again = json.loads(cli("evaluate", "run", "--json", "--allow-custom-code")[1])
    assert again["mse"] == metrics["test"]["mse"]
    assert f"{again['mse']:.4g}" in cli("table", "run")[1]


def test_an_own_score_sees_the_photos_and_reaches_tables_and_pages(project, cli, english_run):
    score = "scoring.scores=[{_target_:colour_precision.ColourPrecision}]"
    assert cli("evaluate", english_run, score, "--out", "scored")[0] == 0
    assert read_json(project / "scored/metrics.json")["test"]["colour_precision"] > 80
    assert "colour_precision" in (project / "scored/report.html").read_text(encoding="utf-8")
    never = score.replace("}", ",least_share:1}")
    assert re.search("colour_precision +0\n", cli("evaluate", english_run, never)[1])

    assert cli("train", *OWN, *quick("red", score, "search.begin_with=a red"))[0] == 0
    assert "colour_precision" in cli("table", "red")[1]
    assert "--allow-custom-code" in cli("evaluate", "red")[2]
    colourless = ["search.begin_with=null", "search.must_exclude=[red,yellow,green,blue]"]
    sheet = cli("evaluate", "red", *colourless, "--allow-custom-code")[1]
    assert "absent: no text names a colour" in sheet
