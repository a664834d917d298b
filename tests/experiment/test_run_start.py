"""Settings that cannot train, and a run that ends before its first step."""

import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from helpers import PROJECT, make_photos, quick, read_json, run_training

from tuwen import UserError


@pytest.fixture
def command(english_run, tmp_path):
    make_photos(tmp_path / "photos", [f"{n}.png" for n in range(4)])
    return ["caption", english_run, tmp_path / "photos", "--batch-size", 1, "--out"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.hidden_size=1000000", "Lower the model's sizes"),
        ("callbacks.early_stopping.patience=-1", "patience cannot be negative"),
        ("trainer.gradient_clip_val=-1", "gradient_clip_val cannot be negative"),
    ],
)
def test_an_absurd_setting_is_refused(tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", setting)
    assert not (tmp_path / "run").exists()


def test_a_run_that_trained_no_step_does_not_hold_its_folder(tmp_path):
    with pytest.raises(UserError, match="val_check_interval"):
        run_training(tmp_path, "+trainer.val_check_interval=500")
    run_training(tmp_path, "data.photos=30")
    assert read_json(tmp_path / "metrics.json")["protocol"]["test"]["photos"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1, 2, 4])
def test_ctrl_c_during_start_up_gives_no_traceback(tmp_path, seconds):
    command = [sys.executable, PROJECT / "run.py", *quick(tmp_path, "trainer.max_epochs=999")]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        try:
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and "Stopped" in errors and "Traceback" not in errors
