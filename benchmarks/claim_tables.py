"""Writes the docs' tables of the papers' claims, from the CSV that claims.py keeps.

python benchmarks/claim_tables.py
"""

import re
from collections.abc import Sequence
from pathlib import Path

from claim_runs import (
    CAPTION_CLAIMS,
    CLAIMS,
    RATES,
    RUNS,
    SEEDS,
    Claim,
    Run,
    chosen_rate,
    read_runs,
)

from tuwen.errors import exit_on_user_error, require
from tuwen.metrics.titles import TITLES
from tuwen.reports.tables.baseline import gain_over
from tuwen.reports.tables.formats import markdown_rows
from tuwen.reports.tables.summary import Gain, Spread, spread_of
from tuwen.storage.files import read_text, write_text

FEWEST_TESTED = 50  # photos or sequences. Seeds may agree by luck on a test set that is smaller
START, END = "<!-- made by benchmarks/claim_tables.py -->", "<!-- end -->"


def verdict(gain: Gain, claimed: float) -> str:
    if gain.low > 0:
        return "holds"
    return "does not hold" if gain.high < claimed else "cannot tell"


def runs_at_chosen_rate(file: Path, experiment: str, rates: Sequence[float]) -> list[Run]:
    runs = read_runs(file, experiment)
    rate = chosen_rate(runs) if runs else None
    chosen = sorted((run for run in runs if run["lr"] == rate), key=lambda run: run["seed"])
    is_whole = [run["seed"] for run in chosen] == [*SEEDS] and set(rates) == {r["lr"] for r in runs}
    require(is_whole, f"{file} lacks runs of {experiment}. Run benchmarks/claims.py.")
    return chosen


def claim_table(file: Path, claim: Claim) -> str:
    rows = [["test", "parameters", "best epochs", *(TITLES[key] for key in claim.shown)]]
    scores: list[dict[str, Spread]] = []
    for arm in (claim.baseline, claim.model):
        runs = runs_at_chosen_rate(file, arm, claim.rates)
        scores.append({key: spread_of([run[f"test_{key}"] for run in runs]) for key in claim.shown})
        epochs = ", ".join(f"{run['best_epoch']:.0f}" for run in runs)
        means = (f"{each.mean:.2f} ± {each.deviation:.2f}" for each in scores[-1].values())
        rows.append([f"`{arm}`", f"{runs[0]['parameters']:,.0f}", epochs, *means])

    baseline, model = scores
    gains = {key: gain_over(model[key], baseline[key]) for key in claim.shown}
    claimed = {
        key: size * (baseline[key].mean if claim.is_relative else 1)
        for key, size in claim.gains.items()
    }
    verdicts = {key: verdict(gains[key], size) for key, size in claimed.items()}
    if runs[0].get("tested", FEWEST_TESTED) < FEWEST_TESTED:
        verdicts = dict.fromkeys(claimed, "too few photos")
    cells = {
        "difference": {k: "{:+z.2f} ({:+z.2f} to {:+z.2f})".format(*gains[k]) for k in claim.shown},
        "the paper's": {k: f"{size:+.2f}" if size else "a gain" for k, size in claimed.items()},
        "verdict": {k: f"**{text}**" for k, text in verdicts.items()},
    }
    rows += [
        [name, "", "", *(row.get(key, "") for key in claim.shown)] for name, row in cells.items()
    ]
    return markdown_rows(rows)


def search_table(file: Path) -> str:
    rows = [["validation CIDEr, by learning rate", *map(str, RATES)]]
    for arm in (arm for claim in CAPTION_CLAIMS.values() for arm in (claim.baseline, claim.model)):
        runs = read_runs(file, arm)
        cells = {run["lr"]: f"{run['val_cider']:.1f}" for run in runs if run["seed"] == SEEDS[0]}
        chosen = chosen_rate(runs)
        cells[chosen] = f"**{cells[chosen]}**"
        rows.append([f"`{arm}`", *(cells[rate] for rate in RATES)])
    return markdown_rows(rows)


def pages_with_tables(file: Path) -> dict[Path, str]:
    tables = {"results": [search_table(file)]}
    for claim in CLAIMS.values():
        tables.setdefault(claim.page, []).append(claim_table(file, claim))
    pages = {}
    for name, own in tables.items():
        page = file.with_name(f"{name}.md")
        first, *rest = re.split(f"{START}.*?{END}", read_text(page), flags=re.DOTALL)
        require(len(rest) == len(own), f"{page} needs a place for each table: {START} to {END}.")
        parts = zip(own, rest, strict=True)
        pages[page] = first + "".join(f"{START}\n\n{table}\n\n{END}{text}" for table, text in parts)
    return pages


if __name__ == "__main__":
    with exit_on_user_error():
        for path, text in pages_with_tables(RUNS).items():
            write_text(path, text)
