"""The training photos of a stored model, and of the model that a run starts from."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.training_photos import NONE, UNKNOWN, TrainingPhotos
from tuwen.errors import UserError
from tuwen.experiment.building import build
from tuwen.experiment.run_folder import CONFIG, PROVENANCE
from tuwen.experiment.wiring import with_wiring
from tuwen.storage.files import read_json
from tuwen.storage.fingerprints import TRAINING_PHOTOS
from tuwen.storage.loading import require_trusted
from tuwen.storage.migrations import stored_data_settings
from tuwen.storage.model_folder import DESCRIPTION, describe_model
from tuwen.storage.settings import read_run_settings


def inherited_photos(task: object) -> TrainingPhotos:
    start = getattr(task, "init_from", None)
    return training_photos_of(start) if start else NONE


def training_photos_of(
    model: str | os.PathLike[str], allow_custom_code: bool = False
) -> TrainingPhotos:
    folder = describe_model(model)[0]
    if (folder / TRAINING_PHOTOS).exists():
        return TrainingPhotos.read(folder)
    if run := run_of(folder):
        with suppress(UserError, OSError):  # its data or its starting model is gone
            return _from_run(folder.resolve().parent, run, allow_custom_code)
    return UNKNOWN


def run_of(model_folder: Path) -> dict[str, Any]:
    """The settings of the run that holds this model; none if it stands alone."""
    file = model_folder.resolve().parent / CONFIG
    is_in_run = (model_folder / DESCRIPTION).is_file() and file.is_file()
    return (is_in_run and read_run_settings(file)) or {}


def _from_run(folder: Path, run: dict[str, Any], allow_custom_code: bool) -> TrainingPhotos:
    """For a model from before folders had the list. Its data must be as it was."""
    config = with_wiring(DictConfig(run | {"data": stored_data_settings(run)}))
    require_trusted([run["data"], run.get("tasks")], allow_custom_code)
    data, task = build("data", config.data), build("task", config.model.task)
    if not isinstance(data, PhotoData):
        return NONE
    note(f"Reading the data of {folder}, to learn which photos its model trained on.")
    task.plan(data, config.monitor)
    if data.fingerprint() != read_json(folder / PROVENANCE)["data_fingerprint"]:
        return UNKNOWN
    inherited = UNKNOWN
    with suppress(UserError):
        inherited = inherited_photos(task)
    return data.training_photos() | inherited
