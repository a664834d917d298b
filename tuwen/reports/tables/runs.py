"""Finding run folders, and reading what a table needs of them."""

import csv
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from tuwen.errors import require
from tuwen.reports.sweep_index import INDEX, Job, SweepIndex
from tuwen.storage.files import read_json, read_text
from tuwen.storage.settings import deciding_settings, read_run_settings
from tuwen.storage.stages import fingerprint

FORMAT_VERSION = 1  # the latest that this reads, of each of a run's files


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    settings: dict[str, Any]  # by their dotted names
    metrics: dict[str, Any] | None  # None until it finishes
    minutes: float | None  # of training and validation
    failure: str | None = None  # why it could not start


def find_runs(folders: Sequence[Path]) -> list[Run]:
    runs: dict[Path, Run] = {}
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder. Give runs, or folders that hold them.")
        found = {run.folder.resolve(): run for run in _runs_under(folder)}
        require(found, f"{folder} holds no run: no config.yaml that tuwen wrote is under it.")
        runs |= found
    return list(runs.values())


def _runs_under(top: Path) -> Iterator[Run]:
    for folder, subfolders, files in os.walk(top, followlinks=True):
        subfolders.sort(key=lambda name: (len(name), name))  # job 2 before job 10
        if "config.yaml" in files and (run := _read_run(Path(folder))):
            subfolders.clear()
            yield run
        if INDEX in files:
            sweep = SweepIndex.read(Path(folder))
            yield from (
                _never_started(sweep, job) for job in filterfalse(sweep.has_started, sweep.jobs)
            )


def _never_started(sweep: SweepIndex, job: Job) -> Run:
    """With no folder, it has the settings of the run most like it, but for the swept ones."""
    settings: dict[str, Any] = {}
    if (other := sweep.most_like(job)) and (like := _read_run(sweep.folder / other.folder)):
        own = dict(sweep.swept(job.overrides).items() - other.overrides.items())
        if "experiment" in own:
            own["name"] = own.pop("experiment")
        settings = like.settings | dict(sorted(own.items()))
    return Run(sweep.folder / job.folder, job.seed, settings, None, None, job.failure)


def _read_run(folder: Path) -> Run | None:
    if not (config := read_run_settings(folder / "config.yaml")):
        return None
    settings = deciding_settings(config)
    seed = settings.pop("seed")
    if made_with := _read_record(folder / "provenance.json", "data_fingerprint"):
        settings["data.fingerprint"] = made_with["data_fingerprint"][:8]
        if inputs := made_with.get("inputs"):
            settings["inputs.fingerprint"] = fingerprint(inputs)[:8]
    metrics = _read_record(folder / "metrics.json", "protocol")
    return Run(folder, seed, settings, metrics, _minutes(folder / "history.csv"))


def _read_record(file: Path, key: str) -> dict[str, Any] | None:
    if not file.exists():
        return None
    record = read_json(file)
    require(
        isinstance(record, dict) and {key, "format_version"} <= record.keys(),
        f"{file} is not as tuwen wrote it. Leave that run out.",
    )
    require(record["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
    return record


def _minutes(history: Path) -> float | None:
    if not history.exists():
        return None
    rows = csv.DictReader(read_text(history).splitlines())
    return sum(float(row.get("seconds") or 0) for row in rows) / 60
