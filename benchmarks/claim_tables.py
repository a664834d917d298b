"""Writes the docs' tables of the papers' claims, from the CSV that claims.py keeps.

python benchmarks/claim_tables.py
"""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from claim_runs import (
    CAPTION_CLAIMS,
    CLAIMS,
    PICTURE_CLAIMS,
    RATES,
    RUNS,
    SEEDS,
    Claim,
    Run,
    chosen_rate,
    read_runs,
)

from tuwen.errors import exit_on_user_error, require
from tuwen.metrics.titles import DIRECTIONS, TITLES
from tuwen.reports.tables.baseline import gain_over
from tuwen.reports.tables.formats import markdown_rows
from tuwen.reports.tables.summary import Gain, Spread, spread_of
from tuwen.storage.files import read_text, write_text

FEWEST_TESTED = 50  # photos or sequences. Seeds may agree by luck on a test set that is smaller
START, END = "<!-- made by benchmarks/claim_tables.py -->", "<!-- end -->"


def verdict(gain: Gain, claimed: float, is_lower_better: bool = False) -> str:
    least, most = (-gain.high, -gain.low) if is_lower_better else (gain.low, gain.high)
    if least > 0:
        return "holds"
    return "does not hold" if most < claimed else "cannot tell"


def runs_at_chosen_rate(file: Path, experiment: str, rates: Sequence[float]) -> list[Run]:
    runs = read_runs(file, experiment)
    rate = chosen_rate(runs) if runs else None
    chosen = sorted((run for run in runs if run["lr"] == rate), key=lambda run: run["seed"])
    is_whole = [run["seed"] for run in chosen] == [*SEEDS] and set(rates) == {r["lr"] for r in runs}
    require(is_whole, f"{file} lacks runs of {experiment}. Run benchmarks/claims.py.")
    return chosen


def claim_table(file: Path, claim: Claim) -> str:
    rows = [["test", "parameters", "best epochs", *(TITLES[key] for key in claim.shown)]]
    scores: dict[str, dict[str, Spread]] = {}
    for arm in claim.arms:
        runs = runs_at_chosen_rate(file, arm, claim.rates)
        scores[arm] = {key: spread_of([run[f"test_{key}"] for run in runs]) for key in claim.shown}
        epochs = ", ".join(f"{run['best_epoch']:.0f}" for run in runs)
        means = (f"{each.mean:.2f} ± {each.deviation:.2f}" for each in scores[arm].values())
        rows.append([f"`{arm}`", f"{runs[0]['parameters']:,.0f}", epochs, *means])

    baseline = scores.pop(claim.baseline)
    gains = {
        arm: {key: gain_over(own[key], baseline[key]) for key in own} for arm, own in scores.items()
    }
    cells = {
        f"difference of `{arm}`" if claim.ablations else "difference": {
            key: "{:+z.2f} ({:+z.2f} to {:+z.2f})".format(*gain) for key, gain in own.items()
        }
        for arm, own in gains.items()
    }
    claimed = {
        key: size * (baseline[key].mean if claim.is_relative else 1)
        for key, size in claim.gains.items()
    }
    whole = gains[claim.model]
    verdicts = {k: verdict(whole[k], size, DIRECTIONS[k] is min) for k, size in claimed.items()}
    if read_runs(file, claim.model)[0].get("tested", FEWEST_TESTED) < FEWEST_TESTED:
        verdicts = dict.fromkeys(claimed, "too few photos")
    cells["the paper's"] = {k: f"{size:+.2f}" if size else "a gain" for k, size in claimed.items()}
    cells["verdict"] = {key: f"**{text}**" for key, text in verdicts.items()}
    rows += [
        [name, "", "", *(row.get(key, "") for key in claim.shown)] for name, row in cells.items()
    ]
    return markdown_rows(rows)


def curve_table(file: Path, claim: Claim) -> str:
    """Whether the runs had levelled off: the first score on validation, as the seeds' mean."""
    key = claim.shown[0]
    rows = [[f"validation {TITLES[key]}, by epoch"]]
    for arm in claim.arms:
        runs = runs_at_chosen_rate(file, arm, claim.rates)
        columns = [name for name in runs[0] if name.startswith(f"val_{key}@")]
        rows[0][1:] = [name.partition("@")[2] for name in columns]
        rows.append([f"`{arm}`", *(f"{fmean(run[n] for run in runs):,.0f}" for n in columns)])
    return markdown_rows(rows)


def search_table(file: Path) -> str:
    rows = [["validation CIDEr, by learning rate", *map(str, RATES)]]
    for arm in (arm for claim in CAPTION_CLAIMS.values() for arm in claim.arms):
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
    for claim in PICTURE_CLAIMS.values():
        tables[claim.page].append(curve_table(file, claim))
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
