"""The tutorial on changing a paper's model, followed from an empty folder."""

import sys
from pathlib import Path

import docx
import pytest
import torch
from helpers import PROJECT, prepared, read_json, weights, write
from manual_pages import blocks, commands, save_files
from omegaconf import OmegaConf

from tuwen.experiment.composition import ConfigLoader
from tuwen.storage.settings import flatten

ENGLISH, CHINESE = (PROJECT / f"docs/change_a_model{suffix}.md" for suffix in ("", ".zh"))
SMALLER = ["data.photos=40", "trainer.max_epochs=2", "seed=0,1", "scoring.tokenizer=space"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    save_files(ENGLISH)
    yield
    sys.modules.pop("gate", None)


def test_both_languages_have_the_same_files():
    assert [*save_files(ENGLISH)] == ["gate.py", "conf/experiment/gated.yaml"]
    assert save_files(CHINESE) == save_files(ENGLISH)


@pytest.mark.parametrize("preset", ["demo", "cpu", "paper"])
def test_the_experiment_is_the_papers_but_for_the_gate(preset):
    def settings(name):
        config = ConfigLoader(Path("conf")).compose([f"experiment={name}", f"preset={preset}"])
        return dict(flatten(OmegaConf.to_container(config) | {"hydra": None}))

    own = {"name": "gated", "model._target_": "gate.GatedTransformer", "model.gate_bias": 2}
    assert settings("gated") == settings("transformer_vba_rpa") | own


def test_the_other_weights_start_as_the_baselines_do():
    sys.path.append(".")
    paper, gated = (
        prepared("experiment=transformer_vba_rpa", *more)[0].decoder.state_dict()
        for more in ([], ["model._target_=gate.GatedTransformer"])
    )
    assert len(gated) == len(paper) + 4  # two layers, each with a gate's weight and bias
    assert all(torch.equal(paper[name], gated[name]) for name in paper)


def test_the_wrong_gate_is_refused_in_the_pages_words(cli):
    write(Path("gate.py"), Path("gate.py").read_text().replace(".sigmoid()", ".softmax(0)"))
    status, _, errors = cli(*commands(ENGLISH)[0])
    assert status == 1 and blocks(ENGLISH, "text")[0].strip() in errors


@pytest.mark.slow
def test_its_commands_end_with_a_table_and_three_figures(cli):
    def run(words):
        status, _, notes = cli(*words)
        assert status == 0, notes

    trial, sweep = commands(ENGLISH)[:2]
    run(trial)
    smaller = {line.partition("=")[0] for line in SMALLER}
    run([word for word in sweep if word.partition("=")[0] not in smaller] + SMALLER)
    job = Path("runs/gate/3")
    assert read_json(job / "model/model.json")["decoder"]["class"] == "gate.GatedDecoder"
    assert (weights(job)["decoder.layers.0.attached.cross_attention.linear.bias"] != 2).any()

    ciders = [read_json(Path(f"runs/gate/{n}/metrics.json"))["test"]["cider"] for n in range(4)]
    for page, names in {
        ENGLISH: ["Transformer", "With the gate"],
        CHINESE: ["基线", "加门控"],
    }.items():
        for words in commands(page):
            if words[0] in ("table", "plot"):
                run(words)
        rows = docx.Document("table.docx").tables[0].rows[1:]
        assert [row.cells[0].text for row in rows] == names
        for row, own in zip(rows, (ciders[:2], ciders[2:]), strict=True):
            assert any(cell.text.startswith(f"{sum(own) / 2:.2f} ±") for cell in row.cells)
        for figure in map(Path, ["curves.pdf", "examples.pdf", "attention.pdf"]):
            assert figure.read_bytes().startswith(b"%PDF")
            figure.unlink()
        Path("table.docx").unlink()
