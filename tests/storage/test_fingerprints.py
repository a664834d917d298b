"""Code, files and weights decide a result, as settings do."""

import shutil
import subprocess
import sys

import pytest
from helpers import read_json, write

import tuwen
from tuwen import UserError
from tuwen.experiment.run_folder import is_finished, stored_settings
from tuwen.reports.tables.runs import find_runs
from tuwen.reports.tables.summary import summarize
from tuwen.storage import own_sources
from tuwen.storage.fingerprints import (
    changed_inputs,
    input_fingerprints,
    model_code,
    model_fingerprint,
)

SETTINGS = {"model._target_": "my_gate.Module", "optimizer._target_": "torch.optim.Adam"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "my_gate.py", "import torch\nfrom my_parts.layers import WIDTH\n")
    write(tmp_path / "my_parts/__init__.py", "")
    write(tmp_path / "my_parts/layers.py", "from .sizes import WIDTH\n")
    write(tmp_path / "my_parts/sizes.py", "WIDTH = 1\n")
    write(tmp_path / "my_notes.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_the_code_that_a_class_imports_counts_but_not_its_comments(project):
    before = input_fingerprints(SETTINGS)
    assert len(before) == 4 and "my_gate" not in sys.modules
    write(project / "my_parts/sizes.py", "WIDTH=1  # narrow\n")
    write(project / "my_notes.py", "x = 2")
    assert input_fingerprints(SETTINGS) == before
    write(project / "my_parts/sizes.py", "WIDTH = 2\n")
    assert changed_inputs(before, input_fingerprints(SETTINGS)) == ["the code of my_parts.sizes"]


def test_an_uncommitted_edit_of_tuwen_counts_and_committing_it_changes_nothing(
    project, monkeypatch
):
    def commit():
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], [*author, "commit", "-m", "change"]):
            subprocess.run(["git", *command], cwd=project, check=True, capture_output=True)

    monkeypatch.delenv("GIT_DIR")
    monkeypatch.setattr(own_sources, "INSTALLED_IN", str(project))
    monkeypatch.setattr(own_sources, "OUR_PACKAGES", ("my_gate", "my_parts"))
    commit()
    assert input_fingerprints(SETTINGS) == {}
    write(project / "my_parts/sizes.py", "WIDTH = 2\n")
    edited = input_fingerprints(SETTINGS)
    assert changed_inputs({}, edited) == ["the code of my_parts.sizes"]
    commit()
    assert changed_inputs(edited, input_fingerprints(SETTINGS)) == []


def test_a_file_that_a_setting_names_counts(tmp_path):
    settings = {"model.embedding_file": str(write(tmp_path / "vectors.txt", "dog 1"))}
    before = input_fingerprints(settings)
    write(tmp_path / "vectors.txt", "dog 2")
    changed = changed_inputs(before, input_fingerprints(settings))
    assert changed == ["the file of model.embedding_file"]


@pytest.mark.parametrize("names", [["att/1.npy"], ["model.safetensors", "config.json"]])
def test_a_folder_of_features_or_of_a_model_counts_but_not_its_notes(tmp_path, names):
    for name in names:
        write(tmp_path / name, "1")
    before = input_fingerprints(settings := {"backbone.path": str(tmp_path)})
    write(tmp_path / "notes.md", "hello")
    assert input_fingerprints(settings) == before
    write(tmp_path / names[0], "2")
    assert changed_inputs(before, input_fingerprints(settings)) == ["the folder of backbone.path"]


def test_a_finished_run_is_refused_after_an_edit_of_its_network_and_not_after_an_upgrade(
    english_run, monkeypatch
):
    recorded, settings = read_json(english_run / "provenance.json"), stored_settings(english_run)
    assert is_finished(english_run, settings, recorded | {"model_code": model_code(settings)})

    unedited = own_sources._source_fingerprint
    monkeypatch.setattr(
        own_sources, "_source_fingerprint", lambda f: unedited(f) + "!" * (f.name == "indrnn.py")
    )
    with pytest.raises(UserError, match=r"the code of tuwen.captioning.networks.indrnn changed"):
        is_finished(english_run, settings, recorded | {"model_code": model_code(settings)})
    monkeypatch.setattr(tuwen, "__version__", "9.0.0")
    assert is_finished(english_run, settings, recorded | {"model_code": model_code(settings)})


@pytest.mark.parametrize(("version", "rows"), [(tuwen.__version__, 2), ("9.0.0", 1)])
def test_runs_of_an_edited_network_share_no_row(english_run, tmp_path, version, rows):
    other = shutil.copytree(english_run, tmp_path / "other")
    edited = {"model_code": {version: {"the code of lightning_modules.deep_nic": "edited"}}}
    write(other / "provenance.json", read_json(other / "provenance.json") | edited)
    (table,) = summarize(find_runs([english_run, other]))
    assert len(table.rows) == rows


def test_a_model_is_its_weights_and_words_wherever_it_is(english_run, tmp_path):
    moved = shutil.copytree(english_run / "model", tmp_path / "model")
    write(moved / "README.md", "another card")
    assert model_fingerprint(moved) == model_fingerprint(english_run)
    assert model_fingerprint(moved, precision="bfloat16") != model_fingerprint(moved)
    write(moved / "vocabulary.json", ["other"])
    assert model_fingerprint(moved) != model_fingerprint(english_run)
