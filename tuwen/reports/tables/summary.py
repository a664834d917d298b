"""Runs as tables: a table for each protocol, and a row for each setting, over its seeds."""

import json
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tuwen.errors import require, suggestion
from tuwen.metrics.scores import CANDIDATE_KEYS
from tuwen.metrics.titles import DIRECTIONS, TITLES
from tuwen.reports.tables.runs import Run
from tuwen.storage.settings import as_typed

# A protocol records these, but they describe the system and not how it was scored.
SYSTEM_KEYS = (
    *("absent", "visual", "concepts", "relations", "knowledge"),
    *("training_photos", "copies_of_training_photos"),
    *CANDIDATE_KEYS,
)
SHOWN_SCORES = (
    r"bleu[14]|meteor|rouge_l|cider|distinct4|[fk]id|[fk]d_.*|inception_score|mse"
    r"|(r_)?precision|recall|(ref)?clipscore|chair_[si]"
)


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample standard deviation; None for one seed
    values: list[float]


class Gain(NamedTuple):
    difference: float  # from the baseline's mean
    low: float  # of its 95% interval
    high: float


@dataclass(frozen=True)
class Row:
    settings: dict[str, str]
    seeds: int
    started: int  # the number of seeds, finished or not
    figures: dict[str, Spread]  # scores, parameters and minutes, where every seed has them
    gains: dict[str, Gain] = field(default_factory=dict)
    folders: dict[int, Path] = field(default_factory=dict)  # of the finished seeds
    failure: str | None = None  # why a seed could not start


@dataclass(frozen=True)
class Table:
    protocol: dict[str, object]
    scores: list[str]
    rows: list[Row]
    baseline: int | None = None  # the number of the row that gains are measured from

    def is_best(self, row: Row, key: str) -> bool:
        """Whether the row has the best mean. False if all are equal, or neither way is better."""
        means = {each.figures[key].mean for each in self.rows if key in each.figures}
        if len(means) < 2 or key not in row.figures or key not in DIRECTIONS:
            return False
        return row.figures[key].mean == DIRECTIONS[key](means)


def summarize(runs: Sequence[Run], split: str = "test", scores: Sequence[str] = ()) -> list[Table]:
    runs = [run for run in runs if not run.metrics or split in run.metrics]  # an evaluation has one
    require(runs, f"None of these folders has scores for the {split} split. Change --split.")
    finished = [run for run in runs if run.metrics]
    require(finished, f"None of these {len(runs)} runs has finished, so there are no scores yet.")
    known = list(dict.fromkeys(key for run in finished for key in _scores(run, split)))
    for key in scores:
        hint = f"{suggestion(key, known)} They have: {', '.join(known)}."
        require(key in known, f"No run has the score {key}.{hint}")
    wanted = scores or [
        key for key in known if re.fullmatch(SHOWN_SCORES, key) or key not in TITLES
    ]

    groups = _group(finished, lambda run: _protocol(run, split))
    for run in (run for run in runs if not run.metrics):  # unfinished: joins the closest group
        overlaps = [max(_shared_settings(run, other) for other in group) for group in groups]
        if any(overlaps):
            groups[overlaps.index(max(overlaps))].append(run)
    return [_table(group, split, wanted) for group in groups]


def _table(runs: Sequence[Run], split: str, wanted: Sequence[str]) -> Table:
    # Between experiments dozens of settings differ, and the name stands for them all.
    experiments = _group(runs, lambda run: run.settings.get("name"))
    columns = dict.fromkeys(["name", *(key for runs in experiments for key in _varying(runs))])
    rows = [_row(seeds, columns, split) for seeds in _group(runs, lambda run: run.settings)]
    scores = [key for key in wanted if any(key in row.figures for row in rows)]
    return Table(_protocol(runs[0], split), scores, rows)


def _row(runs: Sequence[Run], columns: Iterable[str], split: str) -> Row:
    by_seed: dict[int, Run] = {}
    for run in (run for run in runs if run.metrics):
        first = by_seed.setdefault(run.seed, run)
        require(
            _scores(first, split) == _scores(run, split),
            f"{first.folder} and {run.folder} have the same settings and seed, but different "
            "scores. Give only one of them.",
        )
    each = [_scores(run, split) | _costs(run) for run in by_seed.values()]
    shared = [key for key in (each[0] if each else ()) if all(key in found for found in each)]
    return Row(
        {key: as_typed(runs[0].settings.get(key, "")) for key in columns},
        len(by_seed),
        len({run.seed for run in runs}),
        {key: spread_of([found[key] for found in each]) for key in shared},
        folders={seed: run.folder for seed, run in sorted(by_seed.items())},
        failure=next((run.failure for run in runs if run.failure), None),
    )


def spread_of(values: list[float]) -> Spread:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(statistics.fmean(values), deviation, values)


def _scores(run: Run, split: str) -> dict[str, float]:
    return (run.metrics or {}).get(split, {})


def _costs(run: Run) -> dict[str, float]:
    parameters = (run.metrics or {}).get("model", {}).get("parameters")
    costs = {"parameters": parameters, "minutes": run.minutes}
    return {key: value for key, value in costs.items() if value is not None}


def _protocol(run: Run, split: str) -> dict[str, object]:
    protocol = (run.metrics or {})["protocol"][split]
    return {key: value for key, value in protocol.items() if key not in SYSTEM_KEYS}


def _varying(runs: Sequence[Run]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [name for name in names if len({repr(run.settings.get(name, "")) for run in runs}) > 1]


def _shared_settings(run: Run, other: Run) -> int:
    """The number of settings that they share, if they are for one task and dataset."""
    if any(run.settings.get(key) != other.settings.get(key) for key in ("task", "data.name")):
        return 0
    return sum(other.settings.get(name) == value for name, value in run.settings.items())


def _group(runs: Iterable[Run], key: Callable[[Run], object]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(json.dumps(key(run), sort_keys=True, default=str), []).append(run)
    return list(groups.values())
