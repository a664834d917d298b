"""Runs as tables: a table for each protocol, and a row for each setting, over its seeds."""

import json
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tuwen.console import note
from tuwen.errors import require, suggestion
from tuwen.metrics.scores import CANDIDATE_KEYS
from tuwen.metrics.titles import DIRECTIONS, TITLES
from tuwen.reports.tables.runs import Run
from tuwen.reports.wording import in_shown_units, style_of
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
MAIN_SCORES = ("cider", "fid", "fd_dinov2", "fd_tiny", "mse", "bleu4")
BEST_OF = DIRECTIONS | {"accuracy": max}
# A comparison of models is fair only if these are equal.
CONDITIONS = (
    *("trainer.max_epochs", "trainer.max_steps", "trainer.max_time", "trainer.limit_train_batches"),
    *("data.fingerprint", "backbone.name", "search.beam_size"),
)


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample standard deviation; None for one seed
    values: list[float]


class Gain(NamedTuple):
    difference: float  # from the baseline's mean
    low: float  # of its 95% interval
    high: float

    @property
    def is_tested(self) -> bool:
        """The test needs some variance, on one side at least."""
        return self.low < self.high

    @property
    def is_significant(self) -> bool:
        return self.is_tested and (self.low > 0 or self.high < 0)


@dataclass(frozen=True)
class Row:
    runs: list[Run]  # with the same settings; one for each seed, finished or not
    figures: dict[str, Spread]  # scores and costs, where every finished seed has them
    label: str = ""  # the user's name for it
    gains: dict[str, Gain] = field(default_factory=dict)

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.metrics]

    def setting(self, key: str) -> str:
        return as_typed(self.runs[0].settings.get(key, ""))

    def with_seeds(self, seeds: Collection[int]) -> "Row":
        kept = [n for n, run in enumerate(self.finished) if run.seed in seeds]
        values = {key: [each.values[n] for n in kept] for key, each in self.figures.items() if kept}
        figures = {key: spread_of(own) for key, own in values.items()}
        return replace(self, runs=[run for run in self.runs if run.seed in seeds], figures=figures)


@dataclass(frozen=True)
class Table:
    protocol: dict[str, object]
    settings: list[str]  # the experiment's name, and those that vary within an experiment
    scores: list[str]
    rows: list[Row]
    scope: str = ""  # what sets its protocol apart from those of the other tables
    baseline: int | None = None  # the index of the row that gains are measured from

    @property
    def main_score(self) -> list[str]:
        """As a list, which is empty if there are no scores."""
        return [*(key for key in MAIN_SCORES if key in self.scores), *self.scores][:1]

    def style(self, key: str) -> str:
        means = (row.figures[key].mean for row in self.rows if key in row.figures)
        return style_of(key, (in_shown_units(key, mean) for mean in means))

    def is_best(self, row: Row, key: str) -> bool:
        """Whether its mean is the best, as printed. Not if it is alone, or none can be best."""
        if key not in row.figures or key not in BEST_OF:
            return False
        style, rows = self.style(key), (row, *self.rows)
        own, *means = (float(format(r.figures[key].mean, style)) for r in rows if key in r.figures)
        return len(means) > 1 and own == BEST_OF[key](means)

    def telling_settings(self) -> list[str]:
        """Those that differ between rows which the user's names do not tell apart."""
        values = {(r.label, key, r.setting(key)) for r in self.rows for key in self.settings}
        labels = len({row.label for row in self.rows})
        return [key for key in self.settings if sum(key == k for _, k, _ in values) > labels]

    def titles(self, without: str | None = None) -> list[str]:
        """A few words for each row, as in a legend."""
        keys = [key for key in self.telling_settings() if key != without]

        def title(row: Row) -> str:
            pairs = ((key.rpartition(".")[2], row.setting(key)) for key in keys)
            parts = [value if key == "name" else f"{key}={value}" for key, value in pairs if value]
            return ", ".join(filter(None, [row.label, *parts])) or row.setting("name")

        return list(map(title, self.rows))

    def unequal_conditions(self) -> dict[str, dict[str, list[str]]]:
        """For each condition in which rows differ, the titles of the rows that have each value."""
        found: dict[str, dict[str, list[str]]] = {key: {} for key in CONDITIONS}
        for title, row in zip(self.titles(), self.rows, strict=True):
            for key in found.keys() & row.runs[0].settings if row.finished else ():
                found[key].setdefault(row.setting(key), []).append(title)
        return {key: values for key, values in found.items() if len(values) > 1}


def summarize(
    runs: Sequence[Run],
    split: str = "test",
    scores: Sequence[str] = (),
    quoted: Collection[str] = (),
) -> list[Table]:
    """The `scores` may include the `quoted` ones, which published rows have."""
    runs = [run for run in runs if not run.metrics or split in run.metrics]  # an evaluation has one
    require(runs, f"None of these folders has scores for the {split} split. Change --split.")
    finished = [run for run in runs if run.metrics]
    reason = next((f" {run.folder} failed: {run.failure}" for run in runs if run.failure), "")
    require(
        finished,
        f"None of these {len(runs)} runs has finished, so there are no scores yet.{reason}",
    )
    scored = list(dict.fromkeys(key for run in finished for key in run.scores(split)))
    known = [*scored, *dict.fromkeys(key for run in finished for key in run.facts())]
    absent = {k: why for run in finished for k, why in _absent(run, split).items()}
    for key in (key for key in scores if key not in known):
        hint = f"{suggestion(key, known)} They have: {', '.join(known)}."
        is_allowed = key in quoted or (key in absent and len(scores) > 1)
        require(is_allowed, f"No run has the score {key}.{hint}")
        if key in absent:
            note(f"The runs have no {TITLES.get(key, key)}. When they were scored, {absent[key]}.")
    wanted = scores or [
        key for key in scored if re.fullmatch(SHOWN_SCORES, key) or key not in TITLES
    ]

    groups = _group(finished, lambda run: _protocol(run, split))
    for run in (run for run in runs if not run.metrics):  # unfinished: joins the closest group
        overlaps = [max(_shared_settings(run, other) for other in group) for group in groups]
        if any(overlaps):
            groups[overlaps.index(max(overlaps))].append(run)
    tables = [_table(group, split, wanted) for group in groups]
    differing = _varying([table.protocol for table in tables])
    readable = [key for key in differing if "fingerprint" not in key] or differing
    return [replace(table, scope=_scope(table.protocol, readable)) for table in tables]


def spread_of(values: list[float]) -> Spread:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(statistics.fmean(values), deviation, values)


def _table(runs: Sequence[Run], split: str, wanted: Sequence[str]) -> Table:
    # Between experiments dozens of settings differ, and the name stands for them all.
    experiments = _group(runs, lambda run: run.settings.get("name"))
    varying = (key for runs in experiments for key in _varying([run.settings for run in runs]))
    rows = [_row(seeds, split) for seeds in _group(runs, lambda run: run.settings)]
    scores = [key for key in wanted if any(key in row.figures for row in rows)]
    return Table(_protocol(runs[0], split), [*dict.fromkeys(["name", *varying])], scores, rows)


def _row(runs: Sequence[Run], split: str) -> Row:
    """`runs` has the finished ones first."""
    by_seed: dict[int, Run] = {}
    for run in runs:
        first = by_seed.setdefault(run.seed, run)
        require(
            not run.metrics or first.scores(split) == run.scores(split),
            f"{first.folder} and {run.folder} have the same settings and seed, but different "
            "scores. Give only one of them.",
        )
    ordered = [by_seed[seed] for seed in sorted(by_seed)]
    each = [run.facts() | run.scores(split) for run in ordered if run.metrics]
    shared = [key for key in (each[0] if each else ()) if all(key in found for found in each)]
    figures = {key: spread_of([found[key] for found in each]) for key in shared}
    return Row(ordered, figures)


def _protocol(run: Run, split: str) -> dict[str, object]:
    protocol = (run.metrics or {})["protocol"][split]
    return {key: value for key, value in protocol.items() if key not in SYSTEM_KEYS}


def _absent(run: Run, split: str) -> dict[str, str]:
    return (run.metrics or {})["protocol"][split].get("absent", {})


def _scope(protocol: Mapping[str, object], keys: Sequence[str]) -> str:
    return ", ".join(f"{key}={protocol[key]}" for key in keys if key in protocol)


def _varying(records: Sequence[Mapping[str, object]]) -> list[str]:
    names = dict.fromkeys(name for record in records for name in record)
    return [name for name in names if len({repr(record.get(name, "")) for record in records}) > 1]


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
