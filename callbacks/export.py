"""model/ holds the best model so far, so even a run that is killed leaves one to use."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer


class Export(Callback):
    def __init__(self, folder: str | Path, monitor: str, mode: str) -> None:
        self.folder, self.monitor, self.sign = Path(folder), monitor, 1 if mode == "max" else -1
        self.best: float | None = None

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking or not trainer.is_global_zero:
            return
        merit = self.sign * float(trainer.callback_metrics[self.monitor])
        if self.best is None or merit > self.best:
            self.best = merit
            module.export(self.folder)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]
