"""What a run was made with, so that a result can be traced and repeated."""

import platform
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from uuid import uuid4

import torch
from pytorch_lightning import Trainer

import tuwen
from tuwen.storage.files import Json, read_json, write_json
from tuwen.storage.own_sources import git

FORMAT_VERSION = 1


def provenance(trainer: Trainer, fingerprints: Mapping[str, object]) -> Json:
    device, changes = trainer.strategy.root_device, git("status", "--porcelain")
    return {
        "format_version": FORMAT_VERSION,
        "tuwen": tuwen.__version__,
        "commit": git("rev-parse", "HEAD"),
        "uncommitted_changes": None if changes is None else bool(changes),
        **fingerprints,
        "hardware": {
            "system": platform.platform(),
            "processor": _processor(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "processes": trainer.world_size,
        },
        "python": platform.python_version(),
        "packages": _packages(),
    }


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    used = f"{threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else device.type
    return f"{_processor()}, {used}"


def _processor() -> str:
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


@cache
def _packages() -> dict[str, str]:
    return dict(sorted((d.name, d.version) for d in distributions() if d.name))


def record_start(
    file: Path,
    trainer: Trainer,
    fingerprints: Mapping[str, object],
    step: int,
    rebuilt_stages: Sequence[str] = (),
) -> Json:
    """A resume from `step` is added to the record, with whatever differs from the first start."""
    now, record = provenance(trainer, fingerprints), read_json(file) if file.exists() else {}
    defaults: Json = {"run_id": record.get("run_id") or uuid4().hex[:12], "resumes": []}
    if record and step:
        changed = {key: value for key, value in now.items() if record.get(key) != value}
        changed |= {"rebuilt_stages": rebuilt_stages} if rebuilt_stages else {}
        for key in changed.keys() & fingerprints.keys():  # which the next start must match
            changed[f"earlier_{key}"], record[key] = record.get(key), changed.pop(key)
        record = defaults | record
        record["resumes"].append({"step": step, **changed})
    else:
        record = defaults | now
    write_json(file, record)
    return record
