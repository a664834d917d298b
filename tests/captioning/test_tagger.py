import shutil

import pytest
import torch
from helpers import compose, quick, read_json, read_predictions, run_training
from PIL import Image

import tuwen
from lightning_modules.tagger import TaggerModule
from tuwen.captioning.stages import TaggerSettings, TaggerStage
from tuwen.experiment.building import build, plain
from tuwen.experiment.stage_training import Stages
from tuwen.reports.fonts import picture_font

ENGLISH = ["experiment=chinese_caption_dual_att", "data.language=en", "scoring.tokenizer=space"]


def stage_for(*overrides):
    config = compose(*quick("unused", *ENGLISH, *overrides))
    data = build("data", config.data)
    settings, backbone = TaggerSettings(**plain(config.tagger)), plain(config.backbone)
    return TaggerStage(settings, build("backbone", config.backbone), backbone, data)


def test_labels_are_nouns_and_verbs_with_a_threshold_from_validation(chinese_run):
    tagger, report = (
        tuwen.load(chinese_run).tagger,
        read_json(chinese_run / "metrics.json")["tagger"],
    )
    assert {"红色", "三角形", "有"} <= set(tagger.labels) and not {"的", "一个", "在"} & set(
        tagger.labels
    )
    best = max(report["val"], key=lambda row: row["f1"])
    assert tagger.threshold == report["threshold"] == best["threshold"] and best["f1"] > 70


def test_the_exported_model_needs_only_the_photo(chinese_run, tmp_path, empty_cache):
    lines = read_predictions(chinese_run)
    model = tuwen.load(shutil.copytree(chinese_run / "model", tmp_path / "moved"))
    assert model.caption([line["image"] for line in lines]) == [line["caption"] for line in lines]
    assert not any(" " in line["caption"] for line in lines) and not empty_cache.exists()


def test_an_explanation_has_weights_for_each_word(chinese_run):
    line = read_predictions(chinese_run)[0]
    why = tuwen.load(chinese_run).explain(Image.open(line["image"]))
    assert "".join(why.caption.words) == line["caption"] and why.labels
    assert why.attention.shape == (len(why.caption.words), 36) and len(why.sentinel) == len(
        why.attention
    )


def test_chinese_has_glyphs_in_pictures_and_pages(chinese_run):
    shapes = {bytes(picture_font(20).getmask(character)) for character in "狗猫\U000e0fff"}
    assert len(shapes) == 3  # the last has no glyph, and draws the empty box
    page = (chinese_run / "report.html").read_text("utf-8")
    assert all(
        part in page for part in ("data:font/woff", "Attention for each word", "Predicted labels")
    )


@pytest.mark.slow
def test_the_stage_trains_once_and_resumes_after_a_kill(empty_cache, monkeypatch):
    epochs, step = [], TaggerModule.training_step

    def count(self, *arguments):
        if self.trainer.training:
            epochs.append(self.current_epoch)
            if epochs == [0, 1, 2]:
                raise MemoryError
        return step(self, *arguments)

    monkeypatch.setattr(TaggerModule, "training_step", count)
    with pytest.raises(MemoryError):
        stage_for().train(torch.device("cpu"), Stages())
    first = stage_for().train(torch.device("cpu"), Stages())
    again = stage_for("seed=5", "tagger.threshold=0.9").train(torch.device("cpu"), Stages())
    assert epochs == [0, 1, 2, 2, 3] and again.threshold == 0.9
    torch.testing.assert_close(again.state_dict(), first.state_dict(), atol=0, rtol=0)


@pytest.mark.slow
def test_a_frozen_backbone_is_shared_and_stored_once(tmp_path):
    run_training(tmp_path / "run", *ENGLISH, "backbone.finetune=false")
    model = tuwen.load(tmp_path / "run")
    assert model.tagger.backbone is model.backbone


@pytest.mark.slow
def test_the_papers_alexnet_takes_a_step():
    alexnet = [
        "tagger.share_backbone=false",
        "tagger.backbone.pretrained=false",
        "tagger.optimizer=sgd",
    ]
    stage = stage_for(*alexnet, "tagger.hidden_size=0", "tagger.max_epochs=1", "data.photos=10")
    convolution = next(stage.tagger.backbone.parameters())
    before = convolution.clone()
    assert stage.train(torch.device("cpu"), Stages()).output.in_features == 4096
    assert not torch.equal(convolution, before)
