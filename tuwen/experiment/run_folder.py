"""A run's folder: made only once the run is sure to start, and then kept for that run alone."""

import math
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from tuwen.errors import listing, require
from tuwen.storage.files import PARTIAL, json_line, read_json, write_text
from tuwen.storage.fingerprints import CODE, changed_inputs
from tuwen.storage.locks import exclusively
from tuwen.storage.settings import as_typed, deciding_settings, read_run_settings

CONFIG, METRICS, PROVENANCE, LOCK = "config.yaml", "metrics.json", "provenance.json", ".lock"
FORMAT_VERSION = 1
# Raising one of these only extends a run.
LIMITS = (
    *("trainer.max_epochs", "trainer.max_steps", "trainer.max_time"),
    "callbacks.early_stopping.patience",
)
_IN_USE = "{} is not empty, and results are never written over. Choose a new {}."


def require_unused(folder: Path, setting: str = "run_dir", unless: Sequence[str] = ()) -> None:
    """Each file of `unless` marks a folder as one to resume in."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(nearest.is_dir(), f"{nearest} is a file, so it cannot hold a run. Change {setting}.")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    is_empty = all(name.startswith((LOCK, PARTIAL)) for name in names)
    require(is_empty or set(unless) & set(names), _IN_USE.format(folder, setting))


def stored_settings(folder: Path) -> dict[str, Any] | None:
    """Those of the run that is in the folder, if one is."""
    require_unused(folder, unless=[CONFIG])
    if not (folder / CONFIG).exists():
        return None
    stored = read_run_settings(folder / CONFIG)
    require(stored and "trainer" in stored, _IN_USE.format(folder, "run_dir"))
    return stored


def has_trained(folder: Path) -> bool:
    """If it has not, a run with other settings may use the folder."""
    return any(any(folder.glob(kept)) for kept in (METRICS, "history.csv", "model", "*/*.ckpt"))


def is_finished(
    folder: Path,
    settings: Mapping[str, Any],
    fingerprints: Mapping[str, Any],
    derived: Collection[str] = (),
) -> bool:
    """Refuses a folder that holds another run than this, or than a shorter form of this.

    The `derived` settings only repeat others.
    """
    if not (stored := stored_settings(folder)) or not has_trained(folder):
        return False
    before, now = deciding_settings(stored), deciding_settings({**settings})
    changes = {
        name: (before.get(name), now.get(name))
        for name in before | now
        if before.get(name) != now.get(name) and not f"{name}.".startswith(tuple(derived))
    }
    refused = [
        f"{name}: {as_typed(old)} -> {as_typed(new)}"
        for name, (old, new) in changes.items()
        if name not in LIMITS or _extent(new) < _extent(old)
    ]
    recorded = {**fingerprints}
    recorded |= read_json(folder / PROVENANCE) if (folder / PROVENANCE).exists() else {}
    if recorded["data_fingerprint"] != fingerprints["data_fingerprint"]:
        refused.append("the data's photos or texts have changed")
    inputs = changed_inputs(recorded["inputs"], fingerprints["inputs"])
    for version, modules in fingerprints["model_code"].items():
        began = recorded["model_code"].get(version, modules)
        inputs += [
            name for name in modules if began.get(name) != modules[name] and name not in inputs
        ]
    code = [name for name in inputs if name.startswith(CODE)]
    allowed = code if settings.get("allow_changed_code") else []
    refused += [f"{name} changed" for name in inputs if name not in allowed]
    require(
        not refused,
        f"{folder} is not empty: it holds a run that differs from this one.\n{listing(refused)}\n"
        "Set these back to resume it, or choose a new run_dir. Only limits may change, and "
        f"only grow: {', '.join(LIMITS)}."
        + " To resume it with the new code, as after mending a crash, add allow_changed_code=true."
        * bool(code and not allowed),
    )
    return not changes and not inputs and (folder / METRICS).exists()


def require_resumable(folder: Path, checkpoint: Path | None, processes: int) -> None:
    require(
        checkpoint or not (folder / METRICS).exists(),
        f"The run in {folder} has finished, and has no checkpoints/last.ckpt to be extended from. "
        "Restore that file, or choose a new run_dir.",
    )
    if checkpoint and (folder / PROVENANCE).exists():  # trainer.devices=auto hides a change
        before = read_json(folder / PROVENANCE)["hardware"]["processes"]
        require(
            before == processes,
            f"The run in {folder} began on {before} devices, and would resume with {processes}, "
            "which shards its batches differently. Give it as many, or choose a new run_dir.",
        )


def locked(folder: Path) -> AbstractContextManager[None]:
    refusal = f"Another process is working in {folder}. Wait for it, or choose another folder."
    return exclusively(folder / LOCK, refusal)


def claim(folder: Path, config: DictConfig) -> None:
    """Call it with the folder locked."""
    (folder / METRICS).unlink(missing_ok=True)  # which marks a run as finished
    for leftover in list(folder.rglob(f"{PARTIAL}*")):
        shutil.rmtree(leftover)
    text = f"format_version: {FORMAT_VERSION}\n{OmegaConf.to_yaml(config, resolve=True)}"
    write_text(folder / CONFIG, text)


def print_result(run_dir: str, metrics: dict[str, Any]) -> None:
    print(
        json_line({"run_dir": run_dir, "val": metrics["val"], "test": metrics["test"]}), flush=True
    )


def _extent(limit: Any) -> float:
    if limit is None or limit == -1:
        return math.inf
    parts = map(int, reversed(str(limit).split(":")))  # a count, or days:hours:minutes:seconds
    return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
