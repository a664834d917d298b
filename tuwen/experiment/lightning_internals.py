"""Every use of Lightning's private API. pyproject.toml bounds its version for this file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger
from pytorch_lightning.strategies.launchers import _MultiProcessingLauncher
from pytorch_lightning.trainer.connectors.logger_connector.result import _ResultMetric

from tuwen.training.protocols import Checkpoint


@dataclass
class EpochMeans:
    """The sums behind an epoch's mean loss, which Lightning leaves out of a checkpoint."""

    pending: dict[str, list[float]] = field(default_factory=dict)  # from before a resume

    def __post_init__(self) -> None:
        self.sums = dict(self.pending)  # of the values and of their weights, over all processes

    def record(self, trainer: Trainer) -> None:
        self.sums = dict(self.pending)
        for name, mean in _means(trainer):
            own = torch.stack([mean.value, mean.cumulated_batch_size]).detach()
            total, weight = trainer.strategy.reduce(own, reduce_op="sum").tolist()
            if weight:  # else only an earlier epoch logged it
                self.sums[name] = [total, weight]

    def restore(self, trainer: Trainer) -> None:
        """A mean exists only once it has been logged, so call this after every batch."""
        for name, mean in _means(trainer):
            if (sums := self.pending.pop(name, None)) and trainer.is_global_zero:
                mean.value = mean.value + sums[0]
                mean.cumulated_batch_size = mean.cumulated_batch_size + round(sums[1])
        if trainer.is_last_batch:  # one that is logged every few steps may not have come again
            for name, (total, weight) in self.pending.items():
                trainer.callback_metrics[name.partition(".")[2]] = torch.tensor(total / weight)
            self.pending.clear()


def _means(trainer: Trainer) -> Iterator[tuple[str, _ResultMetric]]:
    for name, logged in trainer.fit_loop.epoch_loop._results.items():
        if logged.is_tensor and logged.meta.on_epoch and logged.meta.is_mean_reduction:
            yield name, logged


def attached_datamodule(trainer: Trainer) -> Any:
    return getattr(trainer, "datamodule", None)


def load_batches_from(module: LightningModule, for_training: bool) -> None:
    """Uses the module's loaders in place of the datamodule's, but not of those passed to `fit`."""
    trainer = module.trainer
    validation = trainer.fit_loop.epoch_loop.val_loop, trainer.validate_loop
    training = [trainer.fit_loop._data_source, *(loop._data_source for loop in validation)]
    testing = [trainer.test_loop._data_source, trainer.predict_loop._data_source]
    for source in [*testing, *(training if for_training else ())]:
        if isinstance(source.instance, LightningDataModule):
            source.instance = module


def count_batches(trainer: Trainer) -> int | float:
    trainer.fit_loop.setup_data()
    return trainer.num_training_batches


def batches_done(trainer: Trainer) -> int:
    """In the current epoch."""
    return trainer.fit_loop.epoch_loop.batch_progress.current.completed


def loop_state(trainer: Trainer) -> Checkpoint:
    return trainer.fit_loop.state_dict()


def set_max_steps(trainer: Trainer, steps: int) -> None:
    trainer.fit_loop.epoch_loop.max_steps = steps


class ExposedCheckpoint(ModelCheckpoint):
    """Gives a subclass public access to what it needs of ModelCheckpoint."""

    def intervals(self) -> tuple[int, float | None]:
        """In steps and in seconds, as its own arguments give them."""
        time = self._train_time_interval
        return self._every_n_train_steps, time.total_seconds() if time else None

    def save(self, trainer: Trainer, path: str) -> None:
        self._save_checkpoint(trainer, path)


def purge_from(logger: TensorBoardLogger, step: int) -> None:
    logger._kwargs["purge_step"] = step


def set_wandb_arguments(logger: WandbLogger, run_id: str, **arguments: object) -> None:
    """Sets arguments of `wandb.init`. An id that the user gave is kept."""
    logger._id = logger._id or run_id
    logger._wandb_init.update(arguments, id=logger._id)


def copies_the_module(trainer: Trainer) -> bool:
    """Whether each process gets a copy, as with ddp_spawn, ddp_fork and ddp_notebook."""
    return isinstance(trainer.strategy.launcher, _MultiProcessingLauncher)


def start_processes(trainer: Trainer) -> int:
    """Launches them before `fit`, so that they share the cached stages. Returns their number."""
    launcher = trainer.strategy.launcher
    if trainer.world_size == 1 or not launcher or copies_the_module(trainer):
        return 1
    launcher.launch(trainer.strategy.setup_environment, trainer=trainer)
    return trainer.world_size


def stop_polling_for_sigterm(trainer: Trainer) -> None:
    """Lightning asks every process before each step, and waits for the device to answer."""
    setattr(trainer.fit_loop.epoch_loop, "_broadcast_sigterm_tensor", lambda: None)  # noqa: B010
