import csv
import errno
import os
import shutil
import signal

import pytest
import torch
from helpers import (
    MODELS,
    STILL,
    Killed,
    assert_same_run,
    break_off,
    checkpoint,
    compose,
    kill,
    make_photos,
    quick,
    read_history,
    read_json,
    run_training,
    weights,
    write,
)

from callbacks.export import Export
from tuwen import UserError
from tuwen.experiment import results, run_folder
from tuwen.experiment.train import train
from tuwen.storage.settings import deciding_settings

# Four steps in each of three epochs.
TWELVE_STEPS = [*MODELS["deep_nic"], "trainer.max_epochs=3", "trainer.log_every_n_steps=1"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    assert run_training(folder, *TWELVE_STEPS)["resumed_at"] == []
    return folder


@pytest.mark.parametrize(
    ("kills", "every", "resumed_at"),
    [
        ([5], 1, [5]),
        ([7], "null", [4]),
        ([2], "null", []),
        ([3, 6, 11], 1, [3, 6, 11]),
        ([7], 3, [6]),
    ],
    ids=["mid-epoch", "from an epoch's end", "before any checkpoint", "thrice", "steps are lost"],
)
@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one(tmp_path, unbroken, kills, every, resumed_at):
    settings = [*TWELVE_STEPS, f"checkpoint_every_steps={every}"]
    for step in kills:
        break_off(tmp_path, step, *settings)
    assert run_training(tmp_path, *settings)["resumed_at"] == resumed_at
    assert_same_run(tmp_path, unbroken)

    def logged_steps(folder):
        rows = csv.DictReader((folder / "logs/metrics.csv").read_text().splitlines())
        return [row["step"] for row in rows if row["train/loss"]]

    assert logged_steps(tmp_path) == logged_steps(unbroken)


@pytest.mark.parametrize("experiment", sorted(MODELS.keys() - {"deep_nic"}))
@pytest.mark.slow
def test_every_model_resumes_exactly(tmp_path, experiment):
    settings = [f"experiment={experiment}", *MODELS[experiment], "trainer.max_epochs=2"]
    run_training(tmp_path / "unbroken", *settings)
    step = int(read_history(tmp_path / "unbroken")[0]["step"]) + 1
    break_off(tmp_path / "run", step, *settings, "checkpoint_every_steps=1")
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [step]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.slow
def test_a_run_resumes_exactly_around_its_turn_to_self_critical_training(tmp_path):
    settings = [*TWELVE_STEPS, "objective=self_critical", "self_critical.after_epochs=1"]
    settings += ["optimizer.lr=0.004", "search.max_length=8", "checkpoint_every_steps=1"]
    run_training(tmp_path / "unbroken", *settings)
    for step in (3, 4, 5, 9):
        break_off(tmp_path / "run", step, *settings)
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [3, 4, 5, 9]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize(
    "more",
    [
        ["trainer.accumulate_grad_batches=2", "data.batch_size=4", "optimizer=ranger"],
        ["trainer.precision=16-mixed", "data.num_workers=2", "data.augment=true"],
        ["weight_averaging=0.9", "scheduled_sampling=0.5"],
    ],
    ids=["accumulation", "float16, crops and loader workers", "averaging and scheduled sampling"],
)
@pytest.mark.slow
def test_other_ways_to_train_resume_exactly(tmp_path, more):
    settings = [*TWELVE_STEPS, *more, "checkpoint_every_steps=1"]
    run_training(tmp_path / "unbroken", *settings, "data.num_workers=0")
    break_off(tmp_path / "run", 5, *settings)
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [5]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.slow
def test_a_kill_in_a_stage_changes_nothing(tmp_path, monkeypatch):
    settings = ["experiment=dfgan_cbam", *MODELS["dfgan_cbam"], "text_encoder.max_epochs=3"]
    settings.append("text_encoder.batch_size=8")
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path / "one cache"))
    run_training(tmp_path / "unbroken", *settings)
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path / "another"))
    break_off(tmp_path / "run", 6, *settings, in_stage=True)
    assert list(tmp_path.glob("another/text_encoder/*/checkpoints/last.ckpt"))
    run_training(tmp_path / "run", *settings)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize("moment", ["exporting", "scoring"])
@pytest.mark.slow
def test_a_kill_after_the_last_step_changes_nothing(tmp_path, unbroken, moment):
    export = Export.on_validation_end

    def export_and_die(self, trainer, module):
        export(self, trainer, module)
        if trainer.current_epoch == 2:
            kill()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        if moment == "exporting":
            patch.setattr(Export, "on_validation_end", export_and_die)
        patch.setattr(results, "write_outputs", kill)
        run_training(tmp_path, *TWELVE_STEPS)
    resumed_at = run_training(tmp_path, *TWELVE_STEPS)["resumed_at"]
    assert resumed_at == [8 if moment == "exporting" else 12]
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_finishes_the_step_and_saves_it(tmp_path, unbroken, number):
    stopped = break_off(tmp_path, 5, *TWELVE_STEPS, act=lambda: os.kill(os.getpid(), number))
    assert (stopped.code, checkpoint(tmp_path)["global_step"]) == (128 + number, 6)
    assert run_training(tmp_path, *TWELVE_STEPS)["resumed_at"] == [6]
    assert_same_run(tmp_path, unbroken)


def test_checkpoints_come_with_time(tmp_path):
    break_off(tmp_path, 2, *TWELVE_STEPS, "checkpoint_every_minutes=1e-9")
    assert checkpoint(tmp_path)["global_step"] == 2


@pytest.mark.slow
def test_a_moved_run_keeps_its_history_and_its_best(tmp_path):
    still = [*TWELVE_STEPS, *STILL]  # so that no later epoch beats the first
    break_off(tmp_path / "here", 9, *still)
    moved = shutil.move(tmp_path / "here", tmp_path / "那里 (1)")
    run_training(moved, *still)
    assert [row["epoch"] for row in read_history(moved)] == ["1", "2", "3"]
    assert checkpoint(moved, "best")["epoch"] == 0
    assert sorted(path.name for path in tmp_path.rglob("*.ckpt")) == ["best.ckpt", "last.ckpt"]
    assert not (tmp_path / "here").exists()


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, unbroken):
    save = torch.save

    def fill_the_disk(saved, file):
        if saved["global_step"] == 6:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(saved, file)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(torch, "save", fill_the_disk)
        run_training(tmp_path, *TWELVE_STEPS, "checkpoint_every_steps=1")
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["best.ckpt", "last.ckpt"]
    write(tmp_path / "checkpoints/.partial-last.ckpt1/last.ckpt", "what a kill leaves")
    assert run_training(tmp_path, *TWELVE_STEPS)["resumed_at"] == [5]
    assert_same_run(tmp_path, unbroken)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_damaged_checkpoint_is_named(tmp_path):
    break_off(tmp_path, 5, *TWELVE_STEPS)
    write(tmp_path / "checkpoints/last.ckpt", "damaged")
    with pytest.raises(UserError, match=r"last\.ckpt is damaged"):
        run_training(tmp_path, *TWELVE_STEPS)


def test_a_finished_run_is_left_alone(unbroken):
    before = snapshot(unbroken)
    assert run_training(unbroken, *TWELVE_STEPS, "logger=none") == read_json(
        unbroken / "metrics.json"
    )
    assert snapshot(unbroken) == before


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ("model.dropout=0.2", "model.dropout: 0.1 -> 0.2"),
        ("seed=1", "seed: 0 -> 1"),
        ("trainer.max_epochs=2", "trainer.max_epochs: 3 -> 2"),
        ("trainer.max_steps=99", "trainer.max_steps: -1 -> 99"),
    ],
)
def test_changed_settings_are_refused_and_shown(unbroken, change, shown):
    before = snapshot(unbroken)
    with pytest.raises(UserError, match=shown):
        run_training(unbroken, *TWELVE_STEPS, change)
    assert snapshot(unbroken) == before


def test_changed_data_is_refused(tmp_path):
    make_photos(tmp_path, ["a.png", "b.png", "c.png"])
    settings = ["data=folder", f"data.root={tmp_path}", "preset=demo"]
    write(tmp_path / "captions.csv", "image,caption\na.png,x\nb.png,y\nc.png,z\n")
    run_training(tmp_path / "run", *settings)
    write(tmp_path / "captions.csv", "image,caption\na.png,x\nb.png,y\nc.png,edited\n")
    with pytest.raises(UserError, match="photos or texts have changed"):
        run_training(tmp_path / "run", *settings)


@pytest.mark.parametrize(
    ("shorter", "step"), [("max_epochs=2", 8), ("max_steps=5", 5), ("max_steps=8", 8)]
)
@pytest.mark.slow
def test_a_finished_run_can_be_extended(tmp_path, shorter, step):
    settings = [*TWELVE_STEPS, "scheduler=constant"]  # a cosine depends on the length
    run_training(tmp_path / "long", *settings)
    run_training(tmp_path / "run", *settings, f"trainer.{shorter}")
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [step]
    states = [checkpoint(tmp_path / name)["state_dict"] for name in ("run", "long")]
    torch.testing.assert_close(*states, atol=0, rtol=0)
    assert [row["step"] for row in read_history(tmp_path / "run")] == ["4", "8", "12"]


@pytest.mark.filterwarnings("ignore:Be aware that when using")
@pytest.mark.slow
def test_a_run_with_lightnings_own_last_checkpoint_can_be_extended(tmp_path):
    plain = {"_target_": "pytorch_lightning.callbacks.ModelCheckpoint", "filename": "last"}
    config = compose(*quick(tmp_path, *TWELVE_STEPS, "trainer.max_epochs=2"))
    config.callbacks.last_checkpoint = plain | {"dirpath": str(tmp_path / "checkpoints")}
    train(config)
    assert run_training(tmp_path, *TWELVE_STEPS)["resumed_at"] == [8]
    rows = read_history(tmp_path)
    assert [row["step"] for row in rows] == ["4", "8", "12"] and all(r["val/loss"] for r in rows)


def test_a_finished_run_without_its_checkpoint_is_not_trained_over(tmp_path, unbroken):
    folder = shutil.copytree(unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("*.ckpt"))
    before = snapshot(folder)
    with pytest.raises(UserError, match=r"no checkpoints/last\.ckpt"):
        run_training(folder, *TWELVE_STEPS, "trainer.max_epochs=4")
    assert snapshot(folder) == before


def test_another_number_of_devices_is_refused(tmp_path):
    break_off(tmp_path, 5, *TWELVE_STEPS)
    record = read_json(tmp_path / "provenance.json")
    record["hardware"]["processes"] = 4
    write(tmp_path / "provenance.json", record)
    with pytest.raises(UserError, match="began on 4 devices, and would resume with 1"):
        run_training(tmp_path, *TWELVE_STEPS)


def test_files_in_the_data_folder_move_with_it():
    def settings(root, file):
        return deciding_settings({"run_dir": "/run", "data": {"root": root}, "file": file})

    assert settings("/a", "/a/terms.json") == settings("/b", "/b/terms.json")
    assert settings("/a", "/a/terms.json") != settings("/b", "/b/other.json")


@pytest.mark.slow
def test_a_run_that_stopped_early_stays_stopped_until_it_is_given_patience(tmp_path):
    for epochs, patience, trained in ((5, 1, 2), (9, 1, 2), (9, 3, 4)):
        limits = [f"trainer.max_epochs={epochs}", f"callbacks.early_stopping.patience={patience}"]
        run_training(tmp_path, *STILL, *limits)
        assert len(read_history(tmp_path)) == trained


def test_a_second_process_is_refused(tmp_path):
    break_off(tmp_path, 5, *TWELVE_STEPS)
    with run_folder.locked(tmp_path):
        before = weights(tmp_path)
        with pytest.raises(UserError, match="Another process"):
            run_training(tmp_path, *TWELVE_STEPS)
    torch.testing.assert_close(weights(tmp_path), before, atol=0, rtol=0)


def test_a_folder_of_other_things_is_never_written_in(tmp_path):
    write(tmp_path / "config.yaml", "port: 80\n")
    with pytest.raises(UserError, match="not empty"):
        run_training(tmp_path)
    assert os.listdir(tmp_path) == ["config.yaml"]
