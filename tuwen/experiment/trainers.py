"""Lightning's trainer, in a precision that suits the machine."""

import logging
import math
import re
import sys
import warnings
from typing import Literal

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.plugins import MixedPrecision
from pytorch_lightning.plugins.environments import ClusterEnvironment
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import Optimizer

from tuwen.errors import require, require_counts, require_extra
from tuwen.experiment.building import build, changed
from tuwen.experiment.checkpoints import AtomicCheckpointIO
from tuwen.experiment.compiling import Compile
from tuwen.experiment.lightning_internals import count_batches
from tuwen.experiment.slurm import require_a_task_for_each_device, slurm_environment
from tuwen.hardware import has_fast_bfloat16, pick_device
from tuwen.targets import Settings
from tuwen.training.optimization import Optimization

# Lightning's and torch's warnings about things that tuwen does on purpose.
_NEEDLESS_WARNINGS = [
    ".*does not have many workers",
    ".*module.s. in eval mode",
    ".*smaller than the logging interval",
    ".*recommended to use .*sync_dist=True",
    ".*LeafSpec",
    "The `srun` command is available",
    "Using `DistributedSampler` with the dataloaders",  # `test_step` counts each row once
    "Checkpoint directory .* is not empty",
    "Experiment logs directory .* is not empty",
    ".*your dataloader is not resumable",
    "Be aware that when using `ckpt_path`",  # of a checkpoint from Lightning's own callback
    "Grad strides do not match bucket view strides",  # only where a size is 1
]


def quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(f"{name}.utilities.rank_zero").setLevel(logging.WARNING)
    for message in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def automatic_precision(accelerator: str) -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_fast_bfloat16(_device(accelerator)) else "32-true"


def _device(accelerator: str) -> torch.device:
    return pick_device("cpu" if accelerator == "cpu" else "auto")


def _validate_settings(settings: DictConfig) -> None:
    """What Lightning accepts at first, and fails on once training has started."""
    counts = ("accumulate_grad_batches", "num_nodes")
    require_counts(**{name: settings.get(name, 1) for name in counts})
    for name in ("max_epochs", "max_steps", "limit_train_batches", "limit_val_batches"):
        require(settings[name] != 0, f"trainer.{name} cannot be 0: a run trains and validates.")
    require(
        not str(settings.precision).startswith(("16-true", "bf16-true", "64")),
        "trainer.precision may be auto, 32-true, bf16-mixed or 16-mixed.",
    )
    require(
        settings.max_time is None or re.fullmatch(r"\d+(:\d+){3}", str(settings.max_time)),
        "trainer.max_time is days:hours:minutes:seconds, such as 00:01:30:00.",
    )


def automatic_settings(settings: DictConfig, has_unused_parameters: bool) -> dict[str, object]:
    """What `auto` stands for on this machine, by dotted name."""
    _validate_settings(settings)
    chosen: dict[str, object] = {}
    is_distributed = settings.strategy == "ddp" or (
        settings.strategy == "auto" and (settings.devices, settings.get("num_nodes", 1)) != (1, 1)
    )
    if is_distributed and has_unused_parameters:
        chosen["trainer.strategy"] = "ddp_find_unused_parameters_true"
    if settings.precision == "auto":
        chosen["trainer.precision"] = automatic_precision(settings.accelerator)
    if settings.enable_progress_bar == "auto":
        chosen["trainer.enable_progress_bar"] = sys.stderr.isatty()
    return chosen


def build_trainer(
    config: DictConfig, module_accumulates: bool = False, validates_first: bool = False
) -> Trainer:
    settings = changed(config, automatic_settings(config.trainer, False)).trainer
    callbacks = [build(f"callbacks.{k}", c) for k, c in config.callbacks.items() if c]
    if settings.max_time:  # first, so that the other callbacks see that time is up
        callbacks.insert(0, Timer(settings.max_time))
    if config.get("logger", {}).get("tensorboard"):
        require_extra("tensorboard", "tensorboard")
    loggers = [build(f"logger.{k}", c) for k, c in config.get("logger", {}).items() if c]
    require(config.callbacks.get("export"), "A run's scores need callbacks.export. Keep it.")
    require(
        config.get("weight_averaging", 0)
        == (config.callbacks.get("weight_averaging") or {}).get("decay", 0),
        "Set weight_averaging=DECAY, and keep callbacks.weight_averaging as it is by default.",
    )
    if config.get("compile"):
        callbacks.append(Compile())
    given = {**precision_and_plugins(settings.precision, settings.accelerator, slurm_environment())}
    given |= {"max_time": None, "limit_test_batches": None}  # the scores are of the whole split
    if validates_first:
        given["num_sanity_val_steps"] = -1
    if module_accumulates:
        given["accumulate_grad_batches"] = 1
    trainer = build("trainer", settings, callbacks=callbacks, logger=loggers or False, **given)
    require_a_task_for_each_device(trainer.num_devices, trainer.num_nodes)
    return trainer


def precision_and_plugins(
    precision: str, accelerator: str, environment: ClusterEnvironment | None
) -> Settings:
    plugins: list[object] = [AtomicCheckpointIO(), *([environment] if environment else [])]
    if precision == "16-mixed" and _device(accelerator).type == "cpu":
        # Lightning would change to bfloat16, and a trial of float16 would prove nothing.
        mixed = MixedPrecision("16-mixed", "cpu", torch.GradScaler("cpu"))
        return {"precision": None, "plugins": [*plugins, mixed]}
    return {"precision": precision, "plugins": plugins}


def with_scheduler(
    optimizer: Optimizer, optimization: Optimization, trainer: Trainer
) -> OptimizerLRSchedulerConfig:
    per_epoch = math.ceil(count_batches(trainer) / trainer.accumulate_grad_batches)
    schedule = optimization.scheduler(optimizer, per_epoch, trainer.estimated_stepping_batches)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
