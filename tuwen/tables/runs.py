"""Finding run folders, and reading what a table needs of them."""

import csv
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tuwen.errors import UserError, first_line, require
from tuwen.files import read_json, read_text
from tuwen.settings import flatten

FORMAT_VERSION = 1  # the latest that this reads, of each of a run's files
# Where a run was kept and how it was watched change no result.
INCIDENTAL = (
    *("format_version", "run_dir", "logger.", "data.root", "data.num_workers"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps"),
)


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    settings: dict[str, Any]  # by their dotted names
    metrics: dict[str, Any] | None  # None until it finishes
    minutes: float | None  # of training and validation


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


def _read_run(folder: Path) -> Run | None:
    file = folder / "config.yaml"
    try:
        config = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {first_line(error)}") from None
    if not isinstance(config, dict) or not {"format_version", "run_dir", "seed"} <= config.keys():
        return None  # another program's
    require(config["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
    seed, origin = config.pop("seed"), config["run_dir"]
    settings = {
        name: value
        for name, value in flatten(config)
        if not name.startswith(INCIDENTAL) and not str(value).startswith(origin)
    }
    if made_with := _read_record(folder / "provenance.json", "data_fingerprint"):
        settings["data.fingerprint"] = made_with["data_fingerprint"][:8]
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
