"""The commands and Python examples of the READMEs and the manual."""

import re
import shutil

import pytest
import yaml
from helpers import PROJECT, make_photos, write
from manual_pages import blocks, commands, save_files
from typer.main import get_command

import tuwen
from tuwen.cli.main import app
from tuwen.experiment.composition import ConfigLoader

PAGES = [*sorted(PROJECT.glob("README*.md")), *sorted(PROJECT.glob("docs/*.md"))]
STORED = PROJECT / "tests/fixtures/format_1"
# What the first steps' commands get besides, so that they take seconds and download nothing.
SMALLER = ["preset=demo", "trainer.max_epochs=1", "scoring.tokenizer=space"]


@pytest.mark.slow
def test_every_training_command_composes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECT / "examples/own_project", tmp_path / "project"))
    save_files(PROJECT / "docs/change_a_model.md")
    monkeypatch.syspath_prepend(PROJECT)  # so that sys.path is put back afterwards
    trainings = {tuple(words) for words in commands(*PAGES) if words[0] == "train"}
    assert len(trainings) > 30
    results = {words: cli(*words, "--cfg") for words in sorted(trainings)}
    assert {words: notes for words, (status, _, notes) in results.items() if status} == {}


def test_every_option_exists():
    for words in commands(*PAGES):
        command = get_command(app).commands[words[0]]
        command = command.commands[words[1]] if words[0] in ("data", "plot") else command
        typed = set(re.findall(r"--[a-z-]+", " ".join(words)))
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert words[0] == "train" or typed <= known, words


@pytest.mark.parametrize("page", ["README.md", "docs/index.md", "docs/index.zh.md"])
@pytest.mark.slow
def test_the_steps_with_your_own_photos_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{number}.jpg" for number in range(30)]
    make_photos(tmp_path, ["photo.jpg", "NEW_PHOTOS/a.jpg", *(f"PHOTOS/{name}" for name in names)])
    write(tmp_path / "PHOTOS/captions.csv", "image,caption\n" + ",a dog\n".join([*names, ""]))
    steps = [w for w in commands(PROJECT / page) if re.search("PHOTOS|runs/mine", " ".join(w))]
    assert len(steps) == 3
    for words in steps:
        more = {"train": SMALLER, "score": ["--no-meteor"]}.get(words[0], [])
        status, _, notes = cli(*words, *more)
        assert status == 0, notes


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python")],
    ids=lambda p: p.name,
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_photos(tmp_path, ["photo.jpg", "a.jpg", "b.jpg"])
    runs = {"mine": "deep_nic", "a": "deep_nic", "b": "transformer", "story": "story", "gan": "gan"}
    for name, stored in runs.items():
        shutil.copytree(STORED / stored / "model", tmp_path / "runs" / name / "model")
    exec("\n".join(["import tuwen", *blocks(page, "python")]), {})


@pytest.mark.parametrize("page", ["README.md", "README.zh.md"])
def test_the_table_of_papers_gives_each_experiment_its_module(page):
    row = r"\[`(\w+)`\]\((lightning_modules/\w+)\.py\).*`python run\.py experiment=(\w+)`"
    papers = re.findall(row, (PROJECT / page).read_text(encoding="utf-8"))
    assert len(papers) == 5
    for name, file, experiment in papers:
        config = ConfigLoader().compose([f"experiment={experiment}"])
        assert config.model._target_ == f"{file.replace('/', '.')}.{name}"


@pytest.mark.parametrize(
    "page", ["README", "docs/index", "docs/change_a_model", "docs/correct_and_tune"]
)
def test_a_chinese_page_has_the_links_and_training_commands_of_the_english_one(page):
    def contents(file):
        links = re.findall(r"\]\((.+?)\)", file.read_text(encoding="utf-8"))
        trainings = [words for words in commands(file) if words[0] == "train"]
        return {link.replace(".zh.md", ".md") for link in links}, trainings

    assert contents(PROJECT / f"{page}.zh.md") == contents(PROJECT / f"{page}.md")


def test_the_changelog_and_the_citation_have_this_version():
    changelog = (PROJECT / "CHANGELOG.md").read_text(encoding="utf-8")
    citation = yaml.safe_load((PROJECT / "CITATION.cff").read_text(encoding="utf-8"))
    assert re.findall(r"^## (\d.*)", changelog, re.M)[0] == tuwen.__version__
    assert citation["version"] == tuwen.__version__
