"""The papers' headline claims, and the CSV that has a row for each run that tests one."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

from tuwen.storage.files import read_text

RUNS = Path(__file__).parents[1] / "docs/claims.csv"
RATES, SEEDS = (0.001, 0.002, 0.004), (0, 1, 2)  # the first seed chooses the rate
TEXT_COLUMNS = ("experiment", "processor", "precision")

Run = dict[str, Any]


class Claim(NamedTuple):
    baseline: str  # an experiment
    model: str
    settings: list[str]  # of both
    gains: dict[str, float]  # the paper's, in each score that it claims; 0 where it gives no size
    is_relative: bool = False  # they are shares of the baseline's score, and not points


CLAIMS = {  # by their page in the docs
    "deep_nic": Claim(
        "nic",
        "deep_nic",
        ["data=flickr8k", "model.hidden_size=256", "model.photo_every_step=true"],
        {"bleu4": 0, "cider": 0},
    ),
    "dual_attention": Claim(
        "adaptive_attention",
        "chinese_caption_dual_att",
        [
            "data=flickr8k_cn",
            "model.hidden_size=256",
            "model.word_size=128",
            "model.attention_size=64",
        ],
        {"bleu4": 1.8},
    ),
    "transformer": Claim(
        "transformer",
        "transformer_vba_rpa",
        ["data=flickr8k", "model.hidden_size=128", "model.feedforward_size=512"],
        {"bleu4": 0.067},
        is_relative=True,
    ),
}


def read_runs(file: Path, experiment: str) -> list[Run]:
    rows = csv.DictReader(read_text(file).splitlines() if file.exists() else [])
    return [
        {name: cell if name in TEXT_COLUMNS else float(cell) for name, cell in row.items()}
        for row in rows
        if row["experiment"] == experiment
    ]


def append_run(file: Path, run: Run) -> None:
    with file.open("a", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, run, lineterminator="\n")
        if not stream.tell():
            writer.writeheader()
        writer.writerow(run)


def chosen_rate(runs: list[Run]) -> float:
    searched = (run for run in runs if run["seed"] == SEEDS[0])
    return max(searched, key=lambda run: run["val_cider"])["lr"]
