"""All that reaches past Lightning's public API. pyproject.toml bounds its version for this file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger
from pytorch_lightning.strategies.launchers import _MultiProcessingLauncher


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


def _means(trainer: Trainer) -> Iterator[tuple[str, Any]]:
    for name, logged in trainer.fit_loop.epoch_loop._results.items():
        if logged.is_tensor and logged.meta.on_epoch and logged.meta.is_mean_reduction:
            yield name, logged


def attached_datamodule(trainer: Trainer) -> Any:
    return getattr(trainer, "datamodule", None)


def load_batches_from(module: LightningModule, for_training: bool) -> None:
    """Batches depend on the model, so its loaders replace the datamodule's, but not given ones."""
    trainer = module.trainer
    training = trainer.fit_loop, trainer.fit_loop.epoch_loop.val_loop, trainer.validate_loop
    for loop in [trainer.test_loop, trainer.predict_loop, *(training if for_training else ())]:
        if isinstance(loop._data_source.instance, LightningDataModule):
            loop._data_source.instance = module


def count_batches(trainer: Trainer) -> int | float:
    trainer.fit_loop.setup_data()
    return trainer.num_training_batches


def batches_done(trainer: Trainer) -> int:
    """Of the epoch that it is in."""
    return trainer.fit_loop.epoch_loop.batch_progress.current.completed


def loop_state(trainer: Trainer) -> dict[str, Any]:
    return trainer.fit_loop.state_dict()


def set_max_steps(trainer: Trainer, steps: int) -> None:
    trainer.fit_loop.epoch_loop.max_steps = steps


class OpenCheckpoint(ModelCheckpoint):
    def intervals(self) -> tuple[int, float | None]:
        """In steps and in seconds, as its own arguments give them."""
        time = self._train_time_interval
        return self._every_n_train_steps, time.total_seconds() if time else None

    def save(self, trainer: Trainer, path: str) -> None:
        self._save_checkpoint(trainer, path)


def purge_from(logger: TensorBoardLogger, step: int) -> None:
    logger._kwargs["purge_step"] = step


def set_wandb_arguments(logger: WandbLogger, run_id: str, **arguments: object) -> None:
    """Those of `wandb.init`. An id that the user gave is kept."""
    logger._id = logger._id or run_id
    logger._wandb_init.update(arguments, id=logger._id)


def copies_the_module(trainer: Trainer) -> bool:
    """Into each process that it starts, as ddp_spawn, ddp_fork and ddp_notebook do."""
    return isinstance(trainer.strategy.launcher, _MultiProcessingLauncher)


def start_processes(trainer: Trainer) -> int:
    """Now and not in `fit`, so that they meet before the stages. Returns how many have met."""
    launcher = trainer.strategy.launcher
    if trainer.world_size == 1 or not launcher or copies_the_module(trainer):
        return 1
    launcher.launch(trainer.strategy.setup_environment, trainer=trainer)
    return trainer.world_size


def stop_polling_for_sigterm(trainer: Trainer) -> None:
    """Lightning asks every process before each step, and waits for the device to answer."""
    setattr(trainer.fit_loop.epoch_loop, "_broadcast_sigterm_tensor", lambda: None)  # noqa: B010
