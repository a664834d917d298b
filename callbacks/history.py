"""history.csv: a row for each epoch, whichever logger is in use."""

import csv
import io
import re
import time
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.console import note
from tuwen.files import write_text

SHOWN = re.compile(r".*loss|val/(bleu4|cider|fid|fd_.*)|seconds")


class History(Callback):
    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.rows: list[dict[str, float]] = []
        self.started = self.trained = self.rate = 0.0
        self.validated = False

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started, self.validated = time.perf_counter(), False

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.validated = True

    def on_train_batch_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        self.rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        self.trained = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        metrics = {name: float(v) for name, v in trainer.callback_metrics.items() if "/" in name}
        if not trainer.is_global_zero:
            return
        if not self.validated:  # Lightning still holds an earlier epoch's scores
            metrics = {name: v for name, v in metrics.items() if not name.startswith("val/")}
        times = {
            "train_seconds": self.trained - self.started,
            "seconds": time.perf_counter() - self.started,
        }
        row = {"epoch": trainer.current_epoch + 1, "step": trainer.global_step, "lr": self.rate}
        self.rows.append(row | metrics | times)
        for logger in trainer.loggers:
            logger.log_metrics({"lr": self.rate} | times, trainer.global_step)
        self._write()
        shown = [f"{k} {value:.4g}" for k, value in self.rows[-1].items() if SHOWN.fullmatch(k)]
        note(f"Epoch {row['epoch']}: {'  '.join(shown)}")

    def _write(self) -> None:
        table = io.StringIO()
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        writer = csv.DictWriter(table, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: f"{value:.8g}" for name, value in row.items()} for row in self.rows)
        write_text(self.path, table.getvalue())
