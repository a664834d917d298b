"""model/ holds the best model so far, so even a run that is killed leaves one to use."""

import math
from pathlib import Path
from typing import cast

from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.console import note
from tuwen.training.protocols import Checkpoint, TrainedModule


class Export(Callback):
    """In fine-tuning, the starting model is a candidate too: the sanity check scores it."""

    def __init__(self, folder: str | Path, monitor: str, mode: str) -> None:
        self.folder, self.monitor, self.sign = Path(folder), monitor, 1 if mode == "max" else -1
        self.best: float | None = None
        self.is_start = False
        self.best_epoch: int | None = None  # from 1; 0 is the starting model

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        trained = cast(TrainedModule, module)
        scores_start = trainer.num_sanity_val_steps == math.inf and trained.task.starts_trained
        if (trainer.sanity_checking and not scores_start) or not trainer.is_global_zero:
            return
        score = self.sign * float(trainer.callback_metrics[self.monitor])
        if self.best is None or score > self.best:
            self.best, self.is_start = score, trainer.sanity_checking
            self.best_epoch = 0 if self.is_start else trainer.current_epoch + 1
            trained.export(self.folder)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.is_start:
            note(
                f"No epoch beat the starting model's {self.monitor}, so model/ holds that model. "
                "Try a lower optimizer.lr, or more photos."
            )

    def state_dict(self) -> dict[str, object]:
        return {"best": self.best, "is_start": self.is_start, "best_epoch": self.best_epoch}

    def load_state_dict(self, state_dict: Checkpoint) -> None:
        self.best, self.is_start = state_dict["best"], state_dict.get("is_start", False)
        self.best_epoch = state_dict.get("best_epoch")
