"""Kills each demo run at random moments, and checks that it ends as an unbroken run does.

python benchmarks/kills.py [EXPERIMENT...] [--kills 10] [--seed 0] [key=value...]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from tuwen.storage.files import read_json
from tuwen.storage.model_folder import describe_model, weights_file

EXPERIMENTS = [
    *("deep_nic", "transformer_vba_rpa", "chinese_caption_dual_att"),
    *("visual_story", "dfgan_cbam"),
]


@dataclass
class Demo:
    """A run with a cache of its own, so that kills land in its stages too."""

    folder: Path
    settings: list[str]

    @property
    def run(self) -> Path:
        return self.folder / "run"

    def work(self, seconds: float | None = None) -> float:
        """Kills it after that long, not counting its imports. Returns how long it worked."""
        command = [sys.executable, "-m", "tuwen", "train", *self.settings, f"run_dir={self.run}"]
        environment = os.environ | {"TUWEN_CACHE": str(self.folder / "cache")}
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            while process.poll() is None and not os.fstat(log.fileno()).st_size:
                time.sleep(0.02)
            started = time.monotonic()
            try:
                if process.wait(seconds):
                    log.seek(0)
                    sys.exit(log.read().decode())
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        return time.monotonic() - started

    def is_finished(self) -> bool:
        return (self.run / "metrics.json").exists()

    def saved_step(self) -> int:
        file = self.run / "checkpoints/last.ckpt"
        return torch.load(file, weights_only=True)["global_step"] if file.exists() else 0

    def weights(self) -> dict[str, torch.Tensor]:
        last = torch.load(self.run / "checkpoints/last.ckpt", weights_only=True)["state_dict"]
        exported = load_file(weights_file(*describe_model(self.run)))
        return last | {f"exported {name}": tensor for name, tensor in exported.items()}


def check(folder: Path, settings: list[str], kills: int, generator: random.Random) -> bool:
    unbroken = Demo(folder / "unbroken", settings)
    broken = Demo(folder / "broken", [*settings, "checkpoint_every_steps=3"])
    duration, length = unbroken.work(), unbroken.saved_step()
    steps = []  # of the checkpoint that each kill left
    for kills_left in range(kills, 0, -1):
        # The first of that many random moments in what is left, with one to spare.
        remaining = duration * (1 - broken.saved_step() / length)
        broken.work(remaining * generator.betavariate(1, kills_left + 1))
        if broken.is_finished():
            break
        steps.append(broken.saved_step())
    broken.work()

    ours, theirs = broken.weights(), unbroken.weights()
    metrics, expected = (read_json(demo.run / "metrics.json") for demo in (broken, unbroken))
    resumed_at = metrics["resumed_at"]
    checks = {
        f"all {kills} kills landed": len(steps) == kills,
        # A start that is killed before it trains records no step, and the next has the same.
        "resumed from each checkpoint": set(resumed_at) == set(steps) - {0},
        "same weights": ours.keys() == theirs.keys()
        and all(ours[k].equal(theirs[k]) for k in ours),
        "same scores": metrics["test"] == expected["test"],
    }
    print(f"{settings[0]}: {length} steps; the kills left checkpoints at {steps}")
    for name, holds in checks.items():
        print(f"  {name}: {'yes' if holds else 'NO'}", flush=True)
    return all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="EXPERIMENT or key=value")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    options = parser.parse_intermixed_args()
    settings = ["trainer=cpu", *(word for word in options.words if "=" in word)]
    results = []
    for experiment in [word for word in options.words if "=" not in word] or EXPERIMENTS:
        generator = random.Random(f"{options.seed} {experiment}")
        with tempfile.TemporaryDirectory() as folder:
            chosen = [f"experiment={experiment}", *settings]
            results.append(check(Path(folder), chosen, options.kills, generator))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
