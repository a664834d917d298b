"""last.ckpt, taken only where training can resume exactly, and resuming from it."""

import os
import signal
import threading
import time
from pathlib import Path
from typing import cast

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from tuwen.errors import UserError, first_line, require, require_counts
from tuwen.experiment.lightning_internals import (
    EpochMeans,
    ExposedCheckpoint,
    loop_state,
    set_max_steps,
    stop_polling_for_sigterm,
)
from tuwen.experiment.stopping import STOP_SIGNALS, Stopped
from tuwen.processes import Processes
from tuwen.storage.files import atomically
from tuwen.targets import Settings
from tuwen.training.protocols import Checkpoint

FORMAT_VERSION = 1
SYNC_EVERY = 10  # steps; processes must agree to save or to stop


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's plugin writes to the temporary folder, which may be on another file system."""

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: str | Path, storage_options: object = None
    ) -> None:
        try:
            with atomically(Path(path)) as partial, partial.open("wb") as file:
                torch.save(checkpoint, file)
                file.flush()
                os.fsync(file.fileno())  # or a machine that dies could leave an empty file
        except (OSError, RuntimeError) as error:  # torch wraps the OSError of a full disk
            raise UserError(
                f"Cannot write {path}: {first_line(error.__context__ or error)}. The checkpoint "
                "before it is whole: make room, and the same run_dir resumes from there."
            ) from None


def step_of(path: Path) -> int:
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
    except Exception as error:  # which kind depends on where the damage is
        raise UserError(
            f"{path} is damaged ({first_line(error)}). Restore it, or delete it to train anew."
        ) from None
    require(checkpoint["format_version"] <= FORMAT_VERSION, f"{path} needs a later tuwen.")
    return checkpoint["global_step"]


class LastCheckpoint(ExposedCheckpoint):
    """Saves after each validation, every few minutes or steps, and before stopping on a signal."""

    def __init__(
        self, every_steps: int | None = None, every_minutes: float = 5, **options: object
    ) -> None:
        super().__init__(**cast(Settings, options))
        steps, seconds = self.intervals()
        self.every_steps = steps if every_steps is None else every_steps
        require_counts(checkpoint_every_steps=1 if every_steps is None else every_steps)
        require(every_minutes > 0, "checkpoint_every_minutes must be above 0.")
        self.every_seconds = seconds or 60 * every_minutes
        self.means, self.saved_at, self.received = EpochMeans(), time.monotonic(), 0
        self.has_validated, self.is_between_epochs = False, False
        self.cut_loop_state: Checkpoint | None = None  # if a limit ended an epoch early

    @property
    def path(self) -> Path:
        return Path(self.format_checkpoint_name({}))

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        # With max_steps, Lightning would resume a finished epoch as if it were unfinished.
        self.max_steps = trainer.max_steps
        if self.is_between_epochs:
            set_max_steps(trainer, -1)
        for stopper in trainer.early_stopping_callbacks:
            trainer.should_stop |= stopper.wait_count >= max(1, stopper.patience)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        set_max_steps(trainer, self.max_steps)
        self.saved_at = time.monotonic()
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:  # Lightning restores the earlier handlers when it ends
                signal.signal(number, self._on_signal)
            stop_polling_for_sigterm(trainer)

    def on_train_batch_start(self, *_: object, **__: object) -> None:
        self.is_between_epochs = False

    def on_train_batch_end(
        self, trainer: Trainer, _: LightningModule, outputs: object, batch: object, batch_idx: int
    ) -> None:
        self.means.restore(trainer)
        done = batch_idx + 1
        if done % trainer.accumulate_grad_batches or done == trainer.num_training_batches:
            return
        if trainer.should_stop:  # saved after its validation, but a longer run resumes from here
            self.cut_loop_state = loop_state(trainer)
            self.means.record(trainer)
        elif done % (trainer.val_check_batch or done + 1):  # a resume would skip the validation
            self._save_if(trainer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.has_validated = not trainer.sanity_checking

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_scheduled = self.has_validated and (trainer.current_epoch + 1) % self.every_n_epochs == 0
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        self.is_between_epochs, self.has_validated = not self.cut_loop_state, False
        self._save_if(trainer, is_scheduled or is_last)

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        if self.cut_loop_state:
            checkpoint["loops"]["fit_loop"] = self.cut_loop_state

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        states = checkpoint["callbacks"]
        self.is_between_epochs = True  # unless our state says otherwise; ModelCheckpoint has none
        for saver in cast(list[ModelCheckpoint], trainer.checkpoint_callbacks):
            if "dirpath" in states.get(saver.state_key, {}):
                states[saver.state_key] = _relocated(states[saver.state_key], saver)
        for stopper in trainer.early_stopping_callbacks:
            states.get(stopper.state_key, {})["patience"] = stopper.patience  # it may have grown

    def state_dict(self) -> Checkpoint:
        sums = {} if self.is_between_epochs else self.means.sums
        return {"is_between_epochs": self.is_between_epochs, "sums": sums}

    def load_state_dict(self, state_dict: Checkpoint) -> None:
        self.is_between_epochs = state_dict["is_between_epochs"]
        self.means = EpochMeans(state_dict["sums"])

    @property
    def every_n_epochs(self) -> int:
        return super().every_n_epochs or 1

    def _on_signal(self, number: int, frame: object) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def _save_if(self, trainer: Trainer, is_due: bool = False) -> None:
        own = time.monotonic() - self.saved_at > self.every_seconds, self.received
        processes = Processes(trainer.world_size)
        can_sync = self.is_between_epochs or is_due or trainer.global_step % SYNC_EVERY == 0
        requests = processes.gather(own) if can_sync or processes.count == 1 else [(False, 0)]
        is_late, received = map(max, zip(*requests, strict=True))
        is_step_due = self.every_steps and trainer.global_step % self.every_steps == 0
        if is_due or is_late or received or is_step_due:
            if not (self.is_between_epochs or self.cut_loop_state):
                self.means.record(trainer)
            for logger in trainer.loggers:
                logger.save()
            self.save(trainer, str(self.path))
            self.saved_at = time.monotonic()
        if received:
            raise Stopped(received, f"Stopped at step {trainer.global_step}, with a checkpoint.")


def _relocated(state: Checkpoint, saver: ModelCheckpoint) -> Checkpoint:
    """Updates the stored paths: Lightning forgets its best score if the folder has moved."""

    def relocate(path: str) -> str:
        return path and str(Path(str(saver.dirpath), Path(path).name))

    paths = {name: relocate(path) for name, path in state.items() if name.endswith("_path")}
    scores = {relocate(path): score for path, score in state["best_k_models"].items()}
    return state | paths | {"dirpath": saver.dirpath, "best_k_models": scores}
