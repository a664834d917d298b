"""What commit a9e38b3 stored, with what it made of it. Never write these again.

Each folder is the run of its line in commands.json. All but `finished` and `sweep` were stopped
at step 6, and NAME.history.csv is of the same run left alone.
"""

import csv
import shutil

import numpy as np
import pytest
from helpers import PROJECT, read_history, read_json, write
from PIL import Image

import tuwen
from lightning_modules.adding_problem import AddingProblem
from lightning_modules.chinese_caption_dual_att import ChineseCaptionDualAtt
from lightning_modules.dfgan_cbam import DFGANCBAM
from lightning_modules.transformer_vba_rpa import TransformerVBARPA
from lightning_modules.visual_story import VisualStory
from lightning_modules.vlm_lora import VLMLoRA
from tuwen.data.shapes import generate_shapes
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.train import train

STORED, OWN = PROJECT / "tests/fixtures/release_a9e38b3", PROJECT / "examples/own_project"
COMMANDS, OUTPUTS = read_json(STORED / "commands.json"), read_json(STORED / "outputs.json")
MODULES = {
    "transformer": TransformerVBARPA,
    "dual_attention": ChineseCaptionDualAtt,
    "story": VisualStory,
    "gan": DFGANCBAM,
    "projected_gan": DFGANCBAM,
    "adapter": VLMLoRA,
    "adding": AddingProblem,
}


@pytest.fixture
def photos():
    return [generate_shapes(40) / f"{number:05}.png" for number in range(3)]


@pytest.fixture
def resume(tmp_path, monkeypatch):
    def run(name, *more):
        monkeypatch.syspath_prepend(OWN)
        folder = shutil.copytree(STORED / name, tmp_path / name)
        settings = [*COMMANDS[name].split(), f"run_dir={folder}", *more]
        return folder, train(ConfigLoader(OWN / "conf").compose(settings))

    return run


@pytest.mark.parametrize("name", ["finished", "transformer", "dual_attention", "ensemble", "gru"])
def test_a_captioner_gives_its_recorded_captions(name, photos, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(OWN)
    folder = shutil.copytree(STORED / name, tmp_path / name)
    for number, member in enumerate(["finished", "transformer"] * (name == "ensemble")):
        shutil.copytree(STORED / member / "model", folder / f"members/{number}")
    found = [best for best, *_ in tuwen.load(folder, "cpu", name == "gru").candidates(photos)]
    assert [c.text for c in found] == [line["caption"] for line in OUTPUTS[name]]
    assert [c.score for c in found] == pytest.approx([c["score"] for c in OUTPUTS[name]], abs=1e-3)


@pytest.mark.slow
def test_the_adapter_and_the_storyteller_give_their_recorded_texts(photos):
    captions = tuwen.load(STORED / "adapter", "cpu").caption(photos)
    assert captions == [line["caption"] for line in OUTPUTS["adapter"]]
    assert tuwen.load(STORED / "story", "cpu").tell(photos) == OUTPUTS["story"]


@pytest.mark.parametrize("name", ["gan", "projected_gan"])
def test_a_painter_draws_its_recorded_picture(name):
    (drawn,) = tuwen.load(STORED / name, "cpu").draw("a red circle")
    stored = Image.open(STORED / f"{name}.png")
    assert np.abs(np.asarray(drawn, int) - np.asarray(stored, int)).max() <= 1


def test_the_finished_run_is_finished_and_shares_a_table_with_its_evaluation(resume, cli):
    folder, metrics = resume("finished")
    assert metrics == read_json(STORED / "finished/metrics.json")
    table = cli("table", folder, STORED / "evaluation", "--format", "csv")[1]
    scores = [float(row["cider"]) for row in csv.DictReader(table.splitlines())]
    assert scores == [metrics["test"]["cider"]] * 2


@pytest.mark.parametrize("name", [*MODULES, "gru", "colourise"])
@pytest.mark.slow
def test_a_half_finished_run_ends_as_the_unbroken_one_did(name, resume):
    folder, metrics = resume(name)
    whole = csv.DictReader((STORED / f"{name}.history.csv").read_text().splitlines())
    assert metrics["resumed_at"] == [6]
    for row, expected in zip(read_history(folder), whole, strict=True):
        assert (row["step"], row["lr"]) == (expected["step"], expected["lr"])
    loss = "val/loss" if name == "colourise" else next(key for key in row if key.endswith("loss"))
    assert float(row[loss]) == pytest.approx(float(expected[loss]), rel=0.02)


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.slow
def test_a_checkpoint_loads_and_exports(name, tmp_path):
    module = MODULES[name].load_from_checkpoint(STORED / name / "checkpoints/last.ckpt")
    module.export(tmp_path)
    assert type(tuwen.load(tmp_path, "cpu")) is type(module.pipeline)
    assert not read_json(tmp_path / "training_photos.json")["is_complete"]


@pytest.mark.slow
def test_a_run_whose_split_parted_copies_resumes_with_that_split(resume, tmp_path):
    shapes, rows = generate_shapes(40), ["image,caption"]
    (root := tmp_path / "photos").mkdir()
    for number in range(20):
        caption = read_json(shapes / "en.json")[f"{number:05}.png"][0]
        for name in (f"{number}.png", f"{number} (1).png"):
            rows.append(f"{shutil.copy(shapes / f'{number:05}.png', root / name).name},{caption}")
    write(root / "captions.csv", "\n".join(rows))
    folder, metrics = resume("copies", f"data.root={root}")
    assert sorted(read_json(folder / "references.json")) == OUTPUTS["copies_test"]
    assert metrics["resumed_at"] == [6] and metrics["protocol"]["test"]["seen_photos_scored"]


@pytest.mark.slow
def test_a_new_seed_joins_the_stored_sweeps_row(tmp_path, cli):
    settings = [*COMMANDS["adding"].split(), "seed=2", f"run_dir={tmp_path}"]
    train(ConfigLoader().compose(settings))
    table = cli("table", STORED / "sweep", tmp_path, "--format", "csv")[1]
    assert [row["seeds"] for row in csv.DictReader(table.splitlines())] == ["3"]
