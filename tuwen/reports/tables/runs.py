"""Finding run folders, and reading what tables and figures need of them."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path
from statistics import fmean
from typing import Any

from tuwen.errors import UserError, require
from tuwen.reports.sweep_index import INDEX, Job, SweepIndex
from tuwen.storage.files import Json, read_json, read_text
from tuwen.storage.settings import deciding_settings, read_run_settings
from tuwen.storage.stages import fingerprint

FORMAT_VERSION = 1  # the latest that this reads, of each of a run's files
COSTS = "costs.json"
TRAINING = "training"  # in an evaluation: copies of the records of the run that made its model


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    settings: dict[str, Any]  # by their dotted names
    job: Job | None = None  # if a sweep made it
    metrics: Json | None = None  # None until it finishes
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    measured: Json = field(default_factory=dict)  # costs.json
    model_code: Json = field(default_factory=dict)  # its networks' fingerprints, by tuwen's version

    @property
    def failure(self) -> str | None:
        return self.job.failure if self.job and not self.metrics else None

    @property
    def has_started(self) -> bool:
        return (self.folder / "config.yaml").exists()

    def scores(self, split: str) -> dict[str, float]:
        return (self.metrics or {}).get(split, {})

    def facts(self) -> dict[str, float]:
        """Its costs, and the token accuracy of the epoch that was kept."""
        model, epochs = (self.metrics or {}).get("model", {}), self.history
        kept = next((row for row in epochs if row.get("epoch") == model.get("best_epoch", -1)), {})
        training = [row["train_seconds"] for row in epochs if "train_seconds" in row]
        facts = {
            "accuracy": kept.get("val/accuracy"),
            "parameters": model.get("parameters"),
            "flops": self.measured.get("flops"),
            "seconds": self.measured.get("seconds"),
            "minutes": sum(row.get("seconds", 0) for row in epochs) / 60 if epochs else None,
            "epoch_seconds": fmean(training) if training else None,
        }
        return {key: value for key, value in facts.items() if value is not None}


def find_runs(folders: Sequence[Path]) -> list[Run]:
    runs: dict[Path, Run] = {}
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder. Give runs, or folders that hold them.")
        found = {run.folder.resolve(): run for run in _runs_under(folder)}
        require(found, f"{folder} holds no run: no config.yaml that tuwen wrote is under it.")
        runs |= found
    return _apart_if_edited([*runs.values()])


def _apart_if_edited(runs: list[Run]) -> list[Run]:
    """Networks that differ within one version of tuwen were edited, so they share no row."""
    codes = defaultdict[tuple[object, ...], set[str]](set)
    for run in runs:
        codes[run.settings.get("name"), *run.model_code].add(fingerprint(run.model_code))
    return [
        replace(run, settings=run.settings | {"code.fingerprint": fingerprint(run.model_code)[:8]})
        if len(codes[run.settings.get("name"), *run.model_code]) > 1
        else run
        for run in runs
    ]


def read_history(file: Path) -> list[dict[str, float]]:
    rows = csv.DictReader(read_text(file).splitlines() if file.exists() else [])
    try:
        return [{name: float(value) for name, value in row.items() if value} for row in rows]
    except (TypeError, ValueError):
        raise UserError(f"{file} is not as tuwen wrote it. Leave that run out.") from None


def _runs_under(top: Path) -> Iterator[Run]:
    jobs = _jobs(SweepIndex.read(top.resolve().parent))  # `top` may itself be a sweep's job
    for name, subfolders, files in os.walk(top, followlinks=True):
        folder = Path(name)
        subfolders.sort(key=lambda name: (len(name), name))  # job 2 before job 10
        if "config.yaml" in files and (run := _read_run(folder, jobs.get(folder.resolve()))):
            subfolders.clear()
            yield run
        if INDEX in files:
            jobs |= _jobs(sweep := SweepIndex.read(folder))
            yield from (
                _never_started(sweep, job) for job in filterfalse(sweep.has_started, sweep.jobs)
            )


def _jobs(sweep: SweepIndex) -> dict[Path, Job]:
    return {(sweep.folder / job.folder).resolve(): job for job in sweep.jobs}


def _never_started(sweep: SweepIndex, job: Job) -> Run:
    """With no folder, it has the settings of the run most like it, but for the swept ones."""
    settings: dict[str, Any] = {}
    if (other := sweep.most_like(job)) and (like := _read_run(sweep.folder / other.folder)):
        own = dict(sweep.swept(job.overrides).items() - other.overrides.items())
        if "experiment" in own:
            own["name"] = own.pop("experiment")
        settings = like.settings | dict(sorted(own.items()))
    return Run(sweep.folder / job.folder, job.seed, settings, job)


def _read_run(folder: Path, job: Job | None = None) -> Run | None:
    if not (config := read_run_settings(folder / "config.yaml")):
        return None
    settings = deciding_settings(config)
    seed = settings.pop("seed")
    if made_with := _read_record(folder / "provenance.json", "data_fingerprint"):
        settings["data.fingerprint"] = made_with["data_fingerprint"][:8]
        if inputs := made_with.get("inputs"):
            settings["inputs.fingerprint"] = fingerprint(inputs)[:8]
    metrics = _read_record(folder / "metrics.json", "protocol")
    measured = _read_record(folder / COSTS, "hardware") or {}
    history, code = read_history(folder / "history.csv"), (made_with or {}).get("model_code", {})
    run = Run(folder, seed, settings, job, metrics, history, measured, code)
    return _as_seed_of(_read_run(folder / TRAINING), run) if "evaluation" in settings else run


def _as_seed_of(training: Run | None, evaluation: Run) -> Run:
    """An evaluation of a run's model has that run's seed and settings, and what it changed."""
    if not (training and training.metrics and evaluation.metrics):
        return evaluation
    own = {
        name if name.startswith(("search.", "evaluation")) else f"evaluation.{name}": value
        for name, value in evaluation.settings.items()
        if name not in ("name", "model") and value != training.settings.get(name)
    }
    return replace(
        training,
        folder=evaluation.folder,
        settings=training.settings | own,
        metrics=evaluation.metrics | {"model": training.metrics.get("model", {})},
        measured=evaluation.measured,
    )


def _read_record(file: Path, key: str) -> Json | None:
    if not file.exists():
        return None
    record = read_json(file)
    require(
        isinstance(record, dict) and {key, "format_version"} <= record.keys(),
        f"{file} is not as tuwen wrote it. Leave that run out.",
    )
    require(record["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
    return record
