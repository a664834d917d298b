"""Breaks, damage and absurd input: each costs as little as it can, and is named."""

import errno
import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import PROJECT, make_photos, quick, read_json, run_training, write

from tuwen import UserError
from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.data.caption_files import read_captions
from tuwen.storage.files import write_text
from tuwen.storage.row_cache import cached_rows
from tuwen.storage.stages import cached_each, cached_folder
from tuwen.storage.tensor_cache import cached_tensors


@pytest.fixture
def described(monkeypatch):
    """Ctrl-C comes in the third batch, once. It gives the size of each batch."""
    sizes, describe = [], DecoderCaptioner.describe

    def counting(self, features, *rest):
        sizes.append(len(features.vector))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return describe(self, features, *rest)

    monkeypatch.setattr(DecoderCaptioner, "describe", counting)
    return sizes


@pytest.fixture
def command(english_run, tmp_path):
    make_photos(tmp_path / "photos", [f"{n}.png" for n in range(4)])
    return ["caption", english_run, tmp_path / "photos", "--batch-size", 1, "--out"]


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
def test_an_interrupted_file_is_kept_and_resumed(cli, command, described, tmp_path, name):
    out = tmp_path / name
    assert cli(*command, out)[0] == 130
    assert len(read_captions(out)) == 2
    assert "other settings" in cli(*command, out, "--beam-size", 1)[2]
    status, printed, _ = cli(*command, out)
    assert (status, len(described)) == (0, 5)
    assert printed == cli(*command, whole := tmp_path / f"whole.{name}")[1]
    assert out.read_bytes() == whole.read_bytes() and not any(tmp_path.glob(".*"))


def test_a_part_never_replaces_the_users_file(cli, command, described, tmp_path):
    cli(*command, out := write(tmp_path / "out.csv", "mine"), "--overwrite")
    assert out.read_text() == "mine"
    assert cli(*command, out, "--overwrite")[0] == 0 and len(read_captions(out)) == 4


def test_an_unfinished_file_that_was_edited_is_the_users(cli, command, described, tmp_path):
    cli(*command, out := tmp_path / "out.csv")
    write(out, "corrected")
    assert "exists already" in cli(*command, out)[2] and out.read_text() == "corrected"


def test_resuming_with_other_photos_keeps_the_earlier_captions(cli, command, tmp_path):
    broken, out = write(tmp_path / "photos/4.png", "half"), tmp_path / "out.csv"
    assert cli(*command, out)[0] == 1
    make_photos(broken.parent, [broken.name])
    assert cli(*command[:2], broken, "--out", out)[0] == 0 and len(read_captions(out)) == 5


def test_rows_whose_keys_are_damaged_are_not_taken_for_others(empty_cache):
    whole, (keys,) = STAGES["rows"](), empty_cache.rglob("photos.txt")
    keys.write_text("b\na\n")
    assert STAGES["rows"]() == whole


STAGES = {
    "folder": lambda: (
        cached_folder("s", 1, lambda new: write(new / "a", "0123456789")) / "a"
    ).read_text(),
    "each": lambda: cached_each("s", 1, ["a", "b"], str.upper),
    "tensors": lambda: (
        cached_tensors("s", 1, ["ab"], lambda _: {"x": torch.ones(3)}).read("ab")["x"].tolist()
    ),
    "rows": lambda: (
        cached_rows("s", 1, "uint8", (1,), "ab", lambda new: np.array([[ord(n)] for n in new]), "")
        .read("ab")
        .tolist()
    ),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"\xff\n" * len(b)])
def test_a_damaged_cache_entry_is_built_again(empty_cache, stage, damage):
    whole = STAGES[stage]()
    for file in filter(Path.is_file, empty_cache.rglob("*")):
        file.write_bytes(damage(file.read_bytes()))
    assert STAGES[stage]() == whole


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OSError, match=r"No space left.*mine\.json"):
        write_text(tmp_path / "mine.json", "{}")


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


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 2000 + "]" * 2000, "too deeply"), ({"a": "x " * 500_000}, "at most")],
    ids=["deep", "long"],
)
def test_an_absurd_file_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_captions(write(tmp_path / "a.json", text))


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


def test_captions_of_a_folder_score_against_karpathys_file(cli, english_run, tmp_path):
    names = [f"COCO_val2014_{n:012}.jpg" for n in range(3)]
    make_photos(tmp_path / "photos", names[:2])
    cli("caption", english_run, tmp_path / "photos", "--out", out := tmp_path / "en.jsonl")
    texts = [*(row.caption for row in read_captions(out)), "not there"]
    images = [
        {"filepath": "val2014", "filename": name, "cocoid": n, "sentences": [{"raw": text}]}
        for n, (name, text) in enumerate(zip(names, texts, strict=True))
    ]
    file = write(tmp_path / "dataset_coco.json", {"images": images})
    printed = cli("score", file, out, "--subset", "--tokenizer", "space", "--no-meteor", "--json")
    assert json.loads(printed[1])["bleu1"] == pytest.approx(100)
