"""Trains the arms of each paper's headline claims, and adds the runs to a CSV.

python benchmarks/claims.py FLICKR8K [CLAIM...] [--runs runs/claims] [--csv docs/claims.csv]
python benchmarks/claims.py VIST knowledge_graph scene_graphs --relations FOLDER --triples FILE...
python benchmarks/claims.py CUB gan_parts

Runs that the CSV has are not trained again. claim_tables.py makes the docs' tables from it.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

from claim_runs import (
    CAPTION_CLAIMS,
    CLAIMS,
    PICTURE_CLAIMS,
    RUNS,
    SEEDS,
    STORY_CLAIMS,
    Claim,
    append_run,
    chosen_rate,
    read_runs,
)

from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.job import run_apart
from tuwen.storage.files import read_json, read_text

SCORES = (  # each run has those of its task
    *("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider"),
    *("distinct2", "distinct3", "distinct4", "ttr", "words"),
    *("fd_dinov2", "kd_dinov2"),
)
CURVE = "fd_dinov2"  # recorded at each validation, to show whether a GAN has levelled off


def record_of(folder: Path) -> dict[str, Any]:
    metrics, provenance = (read_json(folder / f"{name}.json") for name in ("metrics", "provenance"))
    epochs = list(csv.DictReader(read_text(folder / "history.csv").splitlines()))
    keys = [key for key in SCORES if key in metrics["test"]]
    pictures = metrics["protocol"]["test"].get("real_pictures")
    curve = {epoch["epoch"]: epoch.get(f"val/{CURVE}") for epoch in epochs}
    return {
        "best_epoch": metrics["model"]["best_epoch"],
        "epochs": len(epochs),
        "parameters": metrics["model"]["parameters"],
        "minutes": round(sum(float(epoch["seconds"]) for epoch in epochs) / 60, 1),
        "processor": provenance["hardware"]["processor"],
        "precision": metrics["model"]["training_precision"],
        "tested": pictures or len(read_json(folder / "references.json")),
        **{f"{split}_{key}": metrics[split][key] for split in ("val", "test") for key in keys},
        **{f"val_{CURVE}@{epoch}": score for epoch, score in curve.items() if score},
    }


def train_arm(claim: Claim, arm: str, paths: list[str], runs: Path, file: Path) -> None:
    def train(rate: float, seed: int) -> None:
        if any((run["lr"], run["seed"]) == (rate, seed) for run in read_runs(file, arm)):
            return
        folder = runs / arm.replace(" ", "-").replace("=", "-") / f"{rate}-{seed}"
        settings = [*f"experiment={arm}".split(), *claim.settings, *paths]
        settings += [f"optimizer.lr={rate}", f"seed={seed}", f"run_dir={folder}"]
        if failure := run_apart(ConfigLoader().compose(settings)):
            raise SystemExit(failure)
        append_run(file, {"experiment": arm, "lr": rate, "seed": seed, **record_of(folder)})

    for rate in claim.rates:
        train(rate, SEEDS[0])
    for seed in SEEDS[1:]:
        train(chosen_rate(read_runs(file, arm)), seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", metavar="DATA", help="Flickr8k with Flickr8k-CN, VIST or CUB")
    by_data = {"Flickr8k": CAPTION_CLAIMS, "VIST": STORY_CLAIMS, "CUB": PICTURE_CLAIMS}
    choices = "; ".join(f"on {data} {', '.join(names)}" for data, names in by_data.items())
    parser.add_argument(
        "claims", nargs="*", metavar="CLAIM", help=f"{choices}. Default: Flickr8k's"
    )
    parser.add_argument("--relations", metavar="FOLDER", help="the stories' visual_genome")
    parser.add_argument("--triples", nargs="+", metavar="FILE", help="their knowledge.file")
    parser.add_argument("--runs", type=Path, default=Path("runs/claims"))
    parser.add_argument("--csv", type=Path, default=RUNS)
    options = parser.parse_intermixed_args()
    if unknown := set(options.claims) - set(CLAIMS):
        parser.error(f"there is no claim {min(unknown)}; choose from {', '.join(CLAIMS)}")
    for name in options.claims or CAPTION_CLAIMS:
        given = {"data.root": options.root}
        if name in STORY_CLAIMS:
            given |= {"visual_genome": options.relations, "knowledge.file": options.triples}
        paths = [f"{key}={json.dumps(path, ensure_ascii=False)}" for key, path in given.items()]
        for arm in CLAIMS[name].arms:
            train_arm(CLAIMS[name], arm, paths, options.runs, options.csv)


if __name__ == "__main__":
    main()
