"""`run.py -m`: Hydra chooses the jobs and where they run, and each gets a process and a folder."""

import csv
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from tuwen.console import note
from tuwen.errors import listing, require
from tuwen.experiment.composition import Hydra
from tuwen.experiment.job import run_apart
from tuwen.experiment.overrides import quote_override
from tuwen.experiment.run_folder import CONFIG, METRICS, locked, print_result, require_unused
from tuwen.experiment.stopping import saying_how_to_resume
from tuwen.experiment.wiring import task_class
from tuwen.reports.sweep_index import INDEX, SweepIndex
from tuwen.storage.files import read_json, read_text, write_text
from tuwen.storage.settings import as_typed, flatten, read_run_settings
from tuwen.storage.stages import fingerprint
from tuwen.targets import Settings

FAILURES = "failures"


def sweep(hydra: Hydra, config: DictConfig, overrides: list[str]) -> None:
    """`config` is the first job's, with Hydra's own settings."""
    folder = _folder(config, overrides)
    require_unused(folder, "hydra.sweep.dir", unless=[INDEX])
    derived = [quote_override(f"hydra.sweep.dir={folder}"), *_direction(config, overrides)]
    with locked(folder), saying_how_to_resume():
        with SweepIndex.editing(folder) as index:
            index.keys = sorted({*index.keys, *_swept_keys(config, overrides)} - {"seed"})
            index.jobs = list(filter(index.has_started, index.jobs))
            for job in index.jobs:
                job.failure = None
                job.overrides = _stored_values(folder / job.folder, index.keys) | job.overrides
        lines = [line for line in overrides if not line.startswith("hydra.sweep.dir=")]
        task = partial(_run_job, folder)
        try:
            hydra.multirun("config", task, [*lines, *derived], with_log_configuration=False)
        except ValueError:  # Optuna's answer to a search in which every trial failed
            if not any(job.failure for job in SweepIndex.read(folder).jobs):
                raise

    jobs = (index := SweepIndex.read(folder)).jobs
    if dashboard := OmegaConf.select(config, "logger.wandb"):
        from tuwen.experiment.sweep_dashboard import log_sweep  # which imports matplotlib

        log_sweep(config, folder, dashboard.get("group") or index.name, index.id)
    failed = [f"{index.title(job)}: {job.failure}" for job in jobs if job.failure]
    require(
        not failed,
        f"{len(failed)} of {len(jobs)} jobs failed. The reasons are in {folder / FAILURES}.\n"
        f"{listing(failed)}\nThe same command runs only what is missing.",
    )
    note(f"The sweep is in {folder}. `tuwen table` sets its runs side by side.")


def _folder(config: DictConfig, overrides: Sequence[str]) -> Path:
    """By default it is derived from the overrides, so that the same command resumes the sweep."""
    folder = Path(str(config.hydra.sweep.dir)).expanduser().absolute()
    if any(line.startswith(("run_dir=", "hydra.sweep.dir=")) for line in overrides):
        return folder
    raw = cast(Settings, OmegaConf.to_container(config))
    if "${now:" in raw["run_dir"] and raw["hydra"]["sweep"]["dir"] == "${run_dir}":
        typed = sorted(line for line in overrides if not line.startswith(("seed=", "hydra")))
        return folder.with_name(f"sweep-{fingerprint(typed)[:8]}")
    return folder


def _swept_keys(config: DictConfig, overrides: list[str]) -> list[str]:
    typed = OverridesParser.create().parse_overrides(overrides)
    keys = [override.key_or_group for override in typed if override.is_sweep_override()]
    return keys + [key.lstrip("+") for key in config.hydra.sweeper.get("params") or {}]


def _stored_values(run: Path, keys: Sequence[str]) -> dict[str, str]:
    """So that a job is found again when a setting that it left at its default is swept."""
    settings = dict(flatten(read_run_settings(run / CONFIG) or {}))
    return {key: as_typed(settings[key]) for key in keys if key in settings}


def _direction(config: DictConfig, overrides: Sequence[str]) -> list[str]:
    """A hyperparameter search optimises the score that chooses the best epoch."""
    is_typed = any(line.startswith("hydra.sweeper.direction=") for line in overrides)
    if is_typed or "direction" not in config.hydra.sweeper:
        return []
    is_loss = task_class(config).is_lower_better(config.monitor)
    return [f"hydra.sweeper.direction={'minimize' if is_loss else 'maximize'}"]


def _run_job(sweep_folder: Path, config: DictConfig) -> float | None:
    """Returns the best validation score, for a sweeper that searches."""
    hydra = HydraConfig.get()
    pairs = (line.lstrip("+").partition("=") for line in hydra.overrides.task)
    preferred = os.path.relpath(hydra.runtime.output_dir, sweep_folder)
    identity = config.seed, {key: value for key, _, value in pairs}, preferred
    with SweepIndex.editing(sweep_folder) as index:
        job = index.job_for(*identity)
    folder = sweep_folder / job.folder
    config.run_dir = str(folder)
    if (wandb := OmegaConf.select(config, "logger.wandb")) and not wandb.get("group"):
        wandb.group = index.name

    note(title := index.title(job))
    failure = run_apart(config)  # even a finished one, whose data may have changed
    if int(os.environ.get("SLURM_PROCID", 0)):  # only a job's first task reports its result
        return None

    report = sweep_folder / FAILURES / f"{job.folder}.txt"
    with SweepIndex.editing(sweep_folder) as index:
        job = index.job_for(*identity)
        job.failure = failure and _summary_line(failure)
    if failure:
        write_text(report, f"{title}\n{failure}")
        note(f"{title} failed: {job.failure}")
        return None
    report.unlink(missing_ok=True)
    print_result(str(folder), read_json(folder / METRICS))
    return _best_score(folder)


def _summary_line(failure: str) -> str:
    return failure.splitlines()[-1 if failure.startswith("Traceback") else 0]


def _best_score(folder: Path) -> float | None:
    stored, history = OmegaConf.load(folder / CONFIG), folder / "history.csv"
    rows = csv.DictReader(read_text(history).splitlines() if history.exists() else [])
    scores = [float(row[stored.monitor]) for row in rows if row.get(stored.monitor)]
    return (max if stored.monitor_mode == "max" else min)(scores, default=None)
