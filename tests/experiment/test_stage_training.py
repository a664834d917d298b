"""A run's helper networks outlive the cache."""

import shutil

import pytest
import torch
from helpers import (
    MODELS,
    assert_same_run,
    break_off,
    checkpoint,
    instantiated,
    own_trainer,
    read_json,
    run_training,
)

from tuwen import UserError
from tuwen.experiment import stage_training

STAGES = {
    "text_encoder": ["experiment=dfgan_cbam", *MODELS["dfgan_cbam"]],
    "tagger": ["experiment=chinese_caption_dual_att", *MODELS["chinese_caption_dual_att"]],
    "relations": [
        *("experiment=visual_story", *MODELS["visual_story"]),
        *("relations.source=message_passing", "relations.max_epochs=1"),
    ],
}
GAN = [*STAGES["text_encoder"], "trainer.max_epochs=2"]


@pytest.fixture
def change_machine(empty_cache, monkeypatch):
    """The cache is gone, and a stage would train to other weights."""

    def change():
        shutil.rmtree(empty_cache)
        seed_all = stage_training.seed_all
        monkeypatch.setattr(stage_training, "seed_all", lambda seed: seed_all(seed + 1))

    return change


@pytest.mark.parametrize(
    "stage", ["text_encoder", *(pytest.param(s, marks=pytest.mark.slow) for s in [*STAGES][1:])]
)
def test_a_run_that_loses_its_cache_ends_as_an_unbroken_one(
    stage, tmp_path, change_machine, capsys
):
    settings = [*STAGES[stage], "trainer.max_epochs=2", "checkpoint_every_steps=1"]
    run_training(tmp_path / "unbroken", *settings)
    break_off(tmp_path / "run", 5, *settings)
    change_machine()
    capsys.readouterr()
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [5]
    assert f"Training the {stage}" not in capsys.readouterr().err
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.slow
def test_an_old_run_whose_stage_is_gone_says_so_for_good(tmp_path, change_machine, capsys):
    break_off(run := tmp_path / "run", 5, *GAN)
    (run / "checkpoints/text_encoder.safetensors").unlink()
    change_machine()
    old = {name: value for name, value in checkpoint(run).items() if name != "stages"}
    torch.save(old, run / "checkpoints/last.ckpt")
    break_off(run, 6, *GAN)
    assert "may not equal an unbroken one" in capsys.readouterr().err
    assert run_training(run, *GAN)["model"]["rebuilt_stages"] == ["text_encoder"]
    first, second = read_json(run / "provenance.json")["resumes"]
    assert first["rebuilt_stages"] == ["text_encoder"] and "rebuilt_stages" not in second


@pytest.mark.slow
def test_an_own_trainer_refuses_another_text_encoder(tmp_path, change_machine):
    model, data = instantiated(*GAN)
    (trainer := own_trainer(max_epochs=1)).fit(model, datamodule=data)
    trainer.save_checkpoint(file := tmp_path / "gan.ckpt")
    change_machine()
    with pytest.raises(UserError, match="load_from_checkpoint"):
        own_trainer(max_epochs=2).fit(*instantiated(*GAN), ckpt_path=file)
    restored, trainer = type(model).load_from_checkpoint(file), own_trainer(max_epochs=2)
    trainer.fit(restored, datamodule=instantiated(*GAN)[1], ckpt_path=file)
    assert trainer.global_step == 8 and restored.stage_fingerprints == model.stage_fingerprints


@pytest.mark.slow
def test_a_stage_trains_in_the_precision_of_its_run(tmp_path, empty_cache, monkeypatch):
    used, fit = [], stage_training._fit
    monkeypatch.setattr(stage_training, "_fit", lambda *a: used.append(a[-1]) or fit(*a))
    for number, precision in enumerate(["32-true", "bf16-mixed", "32-true"]):
        run_training(
            tmp_path / str(number), *STAGES["text_encoder"], f"trainer.precision={precision}"
        )
    assert used == ["32-true", "bf16-mixed"]
