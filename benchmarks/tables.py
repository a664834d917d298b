"""How long a table of 200 runs takes, and each figure of it.

    python benchmarks/tables.py RUN

RUN is a captioner's. It is copied as 40 settings with five seeds each, with jittered scores.
"""

import random
import resource
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tuwen.storage.files import read_json, read_text, write_json, write_text

DEPTHS, RATES, SEEDS = range(1, 9), (0.0002, 0.0005, 0.001, 0.002, 0.004), range(5)
TABLE = "table runs --baseline 1 --costs parameters,flops,seconds --out t"
COMMANDS = [
    *(f"{TABLE}.{suffix}" for suffix in ("tex", "docx", "xlsx", "html")),
    "plot curves runs --language zh --width 17",
    "plot scores runs --language zh --against model.depth",
    "plot examples runs --language zh --width 17",
    "plot attention runs/0 --language zh",
]


def copy_as_sweep(run: Path, folder: Path) -> None:
    config, generator = yaml.safe_load(read_text(run / "config.yaml")), random.Random(0)
    for number, (depth, rate, seed) in enumerate(product(DEPTHS, RATES, SEEDS)):
        left_out = shutil.ignore_patterns("checkpoints", "logs", *["model"] * bool(number))
        job = shutil.copytree(run, folder / str(number), ignore=left_out)
        config["seed"], config["model"]["depth"], config["optimizer"]["lr"] = seed, depth, rate
        write_text(job / "config.yaml", yaml.safe_dump(config))
        metrics = read_json(job / "metrics.json")
        metrics["test"] = {k: v * generator.gauss(1, 0.02) for k, v in metrics["test"].items()}
        write_json(job / "metrics.json", metrics)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        copy_as_sweep(Path(sys.argv[1]), Path(scratch, "runs"))
        print("| `tuwen` | CPU seconds | wall seconds |\n|---|--:|--:|")
        for line in COMMANDS:
            used, started = cpu_seconds(), time.perf_counter()
            command = [sys.executable, "-m", "tuwen", *line.split()]
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            cpu, wall = cpu_seconds() - used, time.perf_counter() - started
            print(f"| `{line}` | {cpu:.1f} | {wall:.1f} |", flush=True)
