"""One run, from its config to its folder."""

import copy
from pathlib import Path
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import seed_everything
from pytorch_lightning.utilities import rank_zero_only

from tuwen.console import note
from tuwen.errors import UserError, first_line, require, require_choice
from tuwen.experiment import run_folder
from tuwen.experiment.building import build
from tuwen.experiment.caption_task import CaptionTask
from tuwen.experiment.picture_task import PictureTask
from tuwen.experiment.provenance import provenance
from tuwen.experiment.results import write_results
from tuwen.experiment.story_task import StoryTask
from tuwen.experiment.trainers import build_trainer, quieten_lightning
from tuwen.files import write_json
from tuwen.pipelines.storage import load_model

TASKS: dict[str, Any] = {"caption": CaptionTask, "story": StoryTask, "picture": PictureTask}


def train(config: DictConfig, is_sweep: bool = False) -> dict[str, Any] | None:
    """Returns what metrics.json holds; None in the other processes of a distributed run."""
    quieten_lightning()
    config = _settle(config)
    folder, is_first_process = Path(config.run_dir), getattr(rank_zero_only, "rank", 0) == 0
    if is_first_process:
        run_folder.require_unused(folder)

    data = build("data", config.data)
    require_choice("task", config.task, TASKS)
    task = TASKS[config.task](config, data)
    if config.data.root:
        config.data.root = str(data.root)
    trainer = build_trainer(config)
    require(
        not is_sweep or trainer.world_size == 1,
        "A sweep's jobs cannot use several devices each. Set trainer.devices=1, or drop -m.",
    )
    device = trainer.strategy.root_device
    module = task.prepare(device)

    parameters = sum(p.numel() for p in module.parameters() if p.requires_grad)
    if is_first_process:
        run_folder.claim(folder, config)
        write_json(folder / "provenance.json", provenance(trainer, data.fingerprint()))
        note(
            f"Training {config.name} ({parameters:,} parameters) on {task.training_set}, "
            f"{device.type} {trainer.precision}, in {folder}"
        )
    seed_everything(config.seed, workers=True, verbose=False)  # whether or not a stage was cached
    try:
        trainer.fit(module, datamodule=data)
    except MisconfigurationException as error:
        raise UserError(f"The trainer settings are wrong: {first_line(error)}") from None
    if not trainer.is_global_zero:
        return None
    require((folder / "model").exists(), "Training ended before any validation. Train for longer.")
    model = load_model(folder, device, allow_custom_code=True)  # the code that just trained it
    facts = {"parameters": parameters, "training_precision": trainer.precision}
    metrics = write_results(config, model, task, facts)
    for logger in trainer.loggers:
        logger.log_metrics(
            {f"test/{k}": v for k, v in metrics["test"].items()}, trainer.global_step
        )
        logger.finalize("success")
    return metrics


def _settle(config: DictConfig) -> DictConfig:
    config = copy.deepcopy(config)
    OmegaConf.set_struct(config, False)
    config.pop("hydra", None)
    try:
        config.run_dir = str(Path(str(config.run_dir)).expanduser().absolute())
        OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The setting {error.full_key} has no value: {first_line(error)}") from None
    require(
        type(config.seed) is int and 0 <= config.seed < 2**32,
        f"seed must be a whole number from 0 to {2**32 - 1}, not {config.seed!r}.",
    )
    return config
