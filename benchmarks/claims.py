"""Trains both arms of each paper's headline claim to early stopping, and adds the runs to a CSV.

python benchmarks/claims.py FLICKR8K [CLAIM...] [--runs runs/claims] [--csv docs/claims.csv]

Runs that the CSV has are not trained again. claim_tables.py makes the docs' tables from it.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

from claim_runs import CLAIMS, RATES, RUNS, SEEDS, Claim, append_run, chosen_rate, read_runs

from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.job import run_apart
from tuwen.storage.files import read_json, read_text

SHARED = [
    *("preset=cpu", "backbone.image_size=112", "scoring.meteor=false"),
    # No schedule to run out: the rate stays, and an average of the weights does the settling.
    *("scheduler=constant", "weight_averaging=0.99", "trainer.max_epochs=40"),
    *("callbacks.early_stopping.patience=2", "+callbacks.early_stopping.min_delta=0.5"),
]
SCORES = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider")


def record_of(folder: Path) -> dict[str, Any]:
    metrics, provenance = (read_json(folder / f"{name}.json") for name in ("metrics", "provenance"))
    epochs = list(csv.DictReader(read_text(folder / "history.csv").splitlines()))
    return {
        "best_epoch": metrics["model"]["best_epoch"],
        "epochs": len(epochs),
        "parameters": metrics["model"]["parameters"],
        "minutes": round(sum(float(epoch["seconds"]) for epoch in epochs) / 60, 1),
        "processor": provenance["hardware"]["processor"],
        "precision": metrics["model"]["training_precision"],
        **{f"{split}_{key}": metrics[split][key] for split in ("val", "test") for key in SCORES},
    }


def train_arm(claim: Claim, arm: str, root: Path, runs: Path, file: Path) -> None:
    def train(rate: float, seed: int) -> None:
        if any((run["lr"], run["seed"]) == (rate, seed) for run in read_runs(file, arm)):
            return
        folder = runs / arm / f"{rate}-{seed}"
        settings = [f"experiment={arm}", *SHARED, *claim.settings, f"data.root={root}"]
        settings += [f"optimizer.lr={rate}", f"seed={seed}", f"run_dir={folder}"]
        if failure := run_apart(ConfigLoader().compose(settings)):
            raise SystemExit(failure)
        append_run(file, {"experiment": arm, "lr": rate, "seed": seed, **record_of(folder)})

    for rate in RATES:
        train(rate, SEEDS[0])
    for seed in SEEDS[1:]:
        train(chosen_rate(read_runs(file, arm)), seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="FLICKR8K", help="with Flickr8k-CN in it")
    parser.add_argument("claims", nargs="*", metavar="CLAIM", help=", ".join(CLAIMS))
    parser.add_argument("--runs", type=Path, default=Path("runs/claims"))
    parser.add_argument("--csv", type=Path, default=RUNS)
    options = parser.parse_intermixed_args()
    if unknown := set(options.claims) - set(CLAIMS):
        parser.error(f"there is no claim {min(unknown)}; choose from {', '.join(CLAIMS)}")
    for claim in (CLAIMS[name] for name in options.claims or CLAIMS):
        for arm in (claim.baseline, claim.model):
            train_arm(claim, arm, options.root, options.runs, options.csv)


if __name__ == "__main__":
    main()
