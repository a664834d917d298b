import csv
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from hydra.utils import instantiate
from PIL import Image
from pytorch_lightning import LightningModule, Trainer
from safetensors.torch import load_file

from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.stage_training import Stages
from tuwen.experiment.stopping import Stopped
from tuwen.experiment.train import train
from tuwen.training.task import Setup

PROJECT, LOADER = Path(__file__).parents[1], ConfigLoader()
# The smallest whole run, in float32 so that results can be compared exactly.
QUICK = {
    "experiment": "deep_nic",
    "trainer.max_epochs": "1",
    "trainer.accelerator": "cpu",
    "trainer.precision": "32-true",
    "backbone.precision": "float32",
    "scoring.meteor": "false",
}
STILL = ["optimizer.lr=0", "model.batch_norm=false", "backbone.finetune=false"]  # the weights
# The five papers, LoRA and the projected GAN: a few steps in an epoch, and some randomness in each.
MODELS = {
    "deep_nic": ["model.dropout=0.1", "data.batch_size=8"],
    "transformer_vba_rpa": ["model.dropout=0.1", "data.batch_size=8"],
    "chinese_caption_dual_att": [
        *("model.dropout=0.1", "data.batch_size=8", "tagger.max_epochs=2"),
        *("text.tokenizer=char", "scoring.tokenizer=char"),
    ],
    "visual_story": [
        "model.bart_sizes.dropout=0.1",
        "data.batch_size=8",
        "scoring.tokenizer=space",
    ],
    "dfgan_cbam": ["text_encoder.max_epochs=2", "data.batch_size=8", "model.width=4"],
    "vlm_lora": ["model.lora.dropout=0.1", "data.batch_size=8", "scoring.tokenizer=space"],
    "best_painter": ["text_encoder.max_epochs=2", "data.batch_size=8", "model.width=4"],
    "story_lora": [
        *("model.lora.dropout=0.1", "data.batch_size=8", "scoring.tokenizer=space"),
        "trainer.check_val_every_n_epoch=1",
    ],
}
# Captions are packed by their lengths, which the host must know. Logging and callbacks add none.
PACKING = {
    "deep_nic": {"captioning.py": 1, "layouts.py": 1, "deep_nic.py": 1},
    "transformer_vba_rpa": {"captioning.py": 1, "layouts.py": 1, "transformer.py": 1},
    "chinese_caption_dual_att": {"captioning.py": 1, "layouts.py": 1},
    "visual_story": {"story.py": 5, "masking_utils.py": 3},  # the last is transformers'
    "dfgan_cbam": {},
}


def quick(folder, *overrides):
    settings = QUICK | dict(line.split("=", 1) for line in overrides) | {"run_dir": folder}
    if "data" not in settings and settings["experiment"] != "adding_problem":
        settings.setdefault("data.photos", "40")
    if settings["experiment"] in ("deep_nic", "nic", "transformer_vba_rpa", "transformer"):
        settings.setdefault("scoring.tokenizer", "space")  # starts no Java
    return [f"{key}={value}" for key, value in settings.items()]


def compose(*overrides):
    return LOADER.compose(overrides)


def run_training(folder, *overrides):
    return train(compose(*quick(folder, *overrides)))


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


def break_off(folder, step, *settings, act=kill, in_stage=False):
    """Calls `act` once the run, or one of its stages, has taken `step` steps."""

    def watch(module, *_):
        is_stage = not module.trainer.loggers
        if module.global_step == step and is_stage == in_stage:
            act()

    with pytest.MonkeyPatch.context() as patch, pytest.raises((Killed, Stopped)) as ended:
        patch.setattr(LightningModule, "on_train_batch_start", watch)
        run_training(folder, *settings)
    return ended.value


def load_data(name, root, *overrides):
    data = build("data", compose(f"data={name}", f"data.root={root}", *overrides).data)
    data.load()
    return data


def run_python(*arguments, cwd=PROJECT):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300)


def run_without_torch(script, *arguments, cwd):
    start = (
        "import runpy, sys; sys.modules.update(torch=None, tuwen=None); sys.argv.pop(0); "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    return run_python("-c", start, script, *arguments, cwd=cwd)


def make_photos(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        colour = (37 * number % 256, 91 * number % 256, 200 - 53 * number % 200)
        Image.new("RGB", (32 + number, 32), colour).save(folder / name)
    return [folder / name for name in names]


def make_scenes(folder, names, seed=0):
    """Pictures with a photo's detail, each unlike the others."""
    generator = torch.Generator().manual_seed(seed)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cells = torch.randint(256, (14, 14, 3), generator=generator, dtype=torch.uint8)
        Image.fromarray(cells.numpy()).resize((160, 120)).save(folder / name)
    return [folder / name for name in names]


def copy_photo(photo, target, size=(100, 75), quality=70):
    Image.open(photo).resize(size).save(target, quality=quality)
    return target


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    path.write_bytes(text.encode())
    return path


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_predictions(folder):
    text = (folder / "predictions.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


def read_history(folder):
    return list(csv.DictReader((folder / "history.csv").read_text().splitlines()))


def weights(folder):
    (file,) = (folder / "model").glob("*.safetensors")  # an adapter's has peft's name
    return load_file(file)


def final_loss(folder, name, weight, *settings):
    """A GAN's loss of this name in its last epoch, when it has this weight."""
    run_training(folder := folder / str(weight), *settings, f"model.{name}_weight={weight}")
    return float(read_history(folder)[-1][f"train/{name}_loss"])


def checkpoint(folder, name="last"):
    return torch.load(folder / f"checkpoints/{name}.ckpt", weights_only=True)


def assert_same_run(folder, other):
    """The last weights, the exported ones, the curves and the scores."""
    for read in (weights, lambda run: checkpoint(run)["state_dict"]):
        torch.testing.assert_close(read(folder), read(other), atol=0, rtol=0)
    for row, other_row in zip(read_history(folder), read_history(other), strict=True):
        curves, other_curves = (
            {name: float(value) for name, value in each.items() if value and "seconds" not in name}
            for each in (row, other_row)
        )
        assert curves == pytest.approx(other_curves, rel=1e-5)
    assert read_json(folder / "metrics.json")["test"] == read_json(other / "metrics.json")["test"]


def wandb_records(folder):
    """For each start of the run, what the real client wrote: its records, by their type."""
    starts = []
    for file in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        starts.append(defaultdict(list))
        lines = run_python("-m", "wandb", "leet", "inspect", "--json", file).stdout.splitlines()
        for record in map(json.loads, lines):
            starts[-1][record["type"]].append(record.get(record["type"]))
    return starts


def own_trainer(**settings):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", enable_model_summary=False, **quiet | settings)


def instantiated(*overrides):
    config = compose(*quick("unused", *overrides))
    return instantiate(config.model), instantiate(config.data)


def prepared(*overrides):
    """A module with its networks built, and its data."""
    module, data = instantiated(*overrides)
    module.prepare(Setup(data, torch.device("cpu"), Stages()))
    return module, data


def clipped(page, selector):
    """The visible elements whose content does not fit in them. The page itself may scroll down."""
    return page.locator(selector).evaluate_all(
        """all => all.filter(e => e.scrollWidth > e.clientWidth + 1
            || e.tagName != "HTML" && e.scrollHeight > e.clientHeight + 2)
            .map(e => `${e.tagName}.${e.className}: ${e.textContent.slice(0, 60)}`)"""
    )
