"""One run, from its config to its folder. Given a folder that it has begun, it goes on there."""

import copy
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import Trainer, seed_everything

from tuwen.console import note
from tuwen.errors import UserError, first_line, require, require_choice
from tuwen.experiment import run_folder
from tuwen.experiment.adding_task import AddingTask
from tuwen.experiment.building import build
from tuwen.experiment.caption_task import CaptionTask
from tuwen.experiment.checkpoints import LastCheckpoint, step_of
from tuwen.experiment.loggers import log_scores, logging_run
from tuwen.experiment.picture_task import PictureTask
from tuwen.experiment.provenance import record_start
from tuwen.experiment.stopping import Stopped
from tuwen.experiment.story_task import StoryTask
from tuwen.experiment.trainers import build_trainer, quieten_lightning
from tuwen.files import read_json
from tuwen.hardware import fast_float32

TASKS: dict[str, Any] = {
    "caption": CaptionTask,
    "story": StoryTask,
    "picture": PictureTask,
    "adding": AddingTask,
}


def train(config: DictConfig, is_sweep: bool = False) -> dict[str, Any] | None:
    """Returns what metrics.json holds; None in the other processes of a distributed run.

    `is_sweep` says that this process runs other jobs too, which Lightning's would all repeat.
    """
    quieten_lightning()
    config = _settle(config)
    folder = Path(config.run_dir)
    earlier = run_folder.stored_settings(folder)
    if earlier and config.trainer.precision == "auto":  # this may be another kind of machine
        config.trainer.precision = earlier["trainer"]["precision"]

    data = build("data", config.data)
    require_choice("task", config.task, TASKS)
    for setting in ("self_critical", "scheduled_sampling"):
        require(
            config.task == "caption" or not config.get(setting), f"{setting} is for captioners."
        )
    require(
        config.task != "picture" or not config.get("weight_averaging"),
        "A GAN averages its generator with model.average, not weight_averaging.",
    )
    if "max_regions" in config.backbone:
        require(config.task == "caption", "backbone=regions is for captioners.")
        if path := config.backbone.path:  # `tuwen evaluate` reads it from any folder
            config.backbone.path = str(Path(str(path)).expanduser().absolute())
    task = TASKS[config.task](config, data)
    if config.data.root:
        config.data.root = str(data.root)
    trainer, fingerprint = build_trainer(config), data.fingerprint()
    require(
        not is_sweep or trainer.world_size == 1,
        "Jobs that share a process cannot use several devices each. Sweep with run.py -m.",
    )
    if run_folder.is_finished(folder, config, fingerprint):
        note(f"The run in {folder} has finished already.")
        return read_json(folder / run_folder.METRICS) if trainer.is_global_zero else None
    run_folder.require_resumable(folder, _last_checkpoint(trainer), trainer.world_size)
    if not trainer.is_global_zero:
        _follow(trainer, task.prepare(trainer.strategy.root_device), data, config.seed)
        return None

    with ExitStack() as held:
        if earlier:
            held.enter_context(run_folder.locked(folder))
        module = task.prepare(trainer.strategy.root_device)
        if not earlier:
            held.enter_context(run_folder.locked(folder))
            run_folder.require_unused(folder)  # another process may have come first
        checkpoint = _last_checkpoint(trainer)
        step = step_of(checkpoint) if checkpoint else 0
        run_folder.claim(folder, config)
        record = record_start(folder / run_folder.PROVENANCE, trainer, fingerprint, step)
        parameters = sum(p.numel() for p in module.parameters() if p.requires_grad)
        note(
            f"Training {config.name} ({parameters:,} parameters) on {task.training_set}, "
            f"{trainer.strategy.root_device.type} {trainer.precision}, in {folder}"
            + (f", from step {step:,}" if step else "")
        )
        held.enter_context(logging_run(trainer.loggers, config, record["run_id"], step))
        start = task.describe_start(module)
        _fit(trainer, module, data, config.seed)

        require(
            (folder / "model").exists(), "Training ended before any validation. Train for longer."
        )
        facts = {"parameters": parameters, "training_precision": trainer.precision, **start}
        resumed_at = [resume["step"] for resume in record["resumes"]]
        metrics = task.conclude(trainer, facts, resumed_at)
        log_scores(trainer, metrics)
    return metrics


def _fit(trainer: Trainer, module: Any, data: Any, seed: int) -> None:
    seed_everything(seed, workers=True, verbose=False)  # whether or not a stage was cached
    checkpoint = _last_checkpoint(trainer)
    try:
        with fast_float32(trainer.strategy.root_device):
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
    except MisconfigurationException as error:
        raise UserError(f"The trainer settings are wrong: {first_line(error)}") from None


def _follow(trainer: Trainer, module: Any, data: Any, seed: int) -> None:
    """The other processes only train."""
    try:
        _fit(trainer, module, data, seed)
    except Stopped:  # a failure here would have Lightning kill the first before it has tidied up
        return


def _last_checkpoint(trainer: Trainer) -> Path | None:
    savers = (saver for saver in trainer.checkpoint_callbacks if isinstance(saver, LastCheckpoint))
    return next((saver.path for saver in savers if saver.path.exists()), None)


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
