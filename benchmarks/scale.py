"""Start-up, an epoch and peak memory as the data grows, and captioning a large folder.

python benchmarks/scale.py [PHOTOS...]

The photos are small and the model is the demo's, so what is measured is all that surrounds them.
"""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from workloads import sentences

from tuwen.storage.files import read_text

SIZES, HELD_OUT, FOLDERS = [8_000, 80_000, 123_287], 1_000, [1_000, 10_000]
SETTINGS = [
    *("experiment=transformer_vba_rpa", "preset=demo", "data=folder", "data.batch_size=24"),
    *("backbone.finetune=false", "scoring.tokenizer=space", "search.beam_size=1"),
    *("trainer=cpu", "trainer.max_epochs=1"),
]


class Measured(NamedTuple):
    until: float  # seconds to the first line with the mark
    seconds: float
    gigabytes: float


def measure(arguments: list[str], mark: str, cache: Path) -> Measured:
    started, until, lines = time.monotonic(), 0.0, []
    process = subprocess.Popen(
        [sys.executable, "-m", "tuwen", *arguments],
        env=os.environ | {"TUWEN_CACHE": str(cache)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    for line in process.stdout or ():
        until = until or (mark in line) * (time.monotonic() - started)
        lines.append(line)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(lines[-20:]))
    return Measured(until, time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9)  # Linux's unit


def make_photos(folder: Path, count: int) -> list[str]:
    folder.mkdir()
    generator, names = np.random.default_rng(0), [f"{n}.jpg" for n in range(count)]
    for name in names:
        Image.fromarray(generator.integers(0, 256, (16, 16, 3), np.uint8)).save(folder / name)
    return names


def make_dataset(folder: Path, count: int) -> None:
    names = make_photos(folder, count)
    with (folder / "captions.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "caption", "split"])
        for number, name in enumerate(names):
            split = ("val", "test", "train")[min(2, number // HELD_OUT)]
            table.writerows([name, " ".join(f"w{n}" for n in each), split] for each in sentences(5))


def train(folder: Path, count: int) -> None:
    make_dataset(folder / "photos", count)

    def run(name: str, *more: str) -> Measured:
        places = [f"data.root={folder / 'photos'}", f"run_dir={folder / name}"]
        return measure(["train", *SETTINGS, *places, *more], "parameters) on", folder / "cache")

    first, again = run("run"), run("again", "trainer.max_steps=1")
    (epoch,) = csv.DictReader(read_text(folder / "run/history.csv").splitlines())
    cache = sum(file.stat().st_size for file in (folder / "cache").rglob("*"))
    print(
        f"{count:,} photos: first start {first.until:.0f} s, later start {again.until:.0f} s, "
        f"epoch {float(epoch['train_seconds']):.0f} s, memory {first.gigabytes:.2f} GB, "
        f"cache {cache / 1e9:.2f} GB",
        flush=True,
    )


def caption(folder: Path, count: int) -> None:
    make_photos(photos := folder / str(count), count)
    found = measure(["caption", str(folder / "run"), str(photos)], ".jpg\t", folder / "cache")
    print(
        f"Captioning {count:,} photos: first line at {found.until:.1f} s, all in "
        f"{found.seconds:.0f} s, memory {found.gigabytes:.2f} GB",
        flush=True,
    )


def main() -> None:
    torch.manual_seed(0)
    for number, size in enumerate([*map(int, sys.argv[1:])] or SIZES):
        with TemporaryDirectory() as folder:
            train(Path(folder), size)
            for count in FOLDERS if number == 0 else []:
                caption(Path(folder), count)


if __name__ == "__main__":
    main()
