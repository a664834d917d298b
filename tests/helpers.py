import csv
import json
import subprocess
import sys
from pathlib import Path

from PIL import Image

from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.train import train

PROJECT = Path(__file__).parents[1]
# The smallest whole run, in float32 so that results can be compared exactly.
QUICK = {
    "experiment": "deep_nic",
    "trainer.max_epochs": "1",
    "trainer.accelerator": "cpu",
    "trainer.precision": "32-true",
    "backbone.precision": "float32",
    "scoring.meteor": "false",
}


def quick(folder, *overrides):
    settings = QUICK | dict(line.split("=", 1) for line in overrides) | {"run_dir": folder}
    if "data" not in settings:
        settings.setdefault("data.photos", "40")
    if settings["experiment"] in ("deep_nic", "nic", "transformer_vba_rpa", "transformer"):
        settings.setdefault("scoring.tokenizer", "space")  # starts no Java
    return [f"{key}={value}" for key, value in settings.items()]


def compose(*overrides):
    return ConfigLoader().compose(overrides)


def run_training(folder, *overrides):
    return train(compose(*quick(folder, *overrides)))


def load_data(name, root, *overrides):
    data = build("data", compose(f"data={name}", f"data.root={root}", *overrides).data)
    data.load()
    return data


def run_python(*arguments, cwd=PROJECT):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300)


def make_photos(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        colour = (37 * number % 256, 91 * number % 256, 200 - 53 * number % 200)
        Image.new("RGB", (32 + number, 32), colour).save(folder / name)
    return [folder / name for name in names]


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
