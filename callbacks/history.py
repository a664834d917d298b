"""history.csv: a row for each epoch, whichever logger is in use."""

import csv
import io
import re
import time
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.console import note
from tuwen.storage.files import read_text, write_text

PRINTED = re.compile(r".*loss|train/reward|val/(bleu4|cider|fid|fd_.*|mse)|seconds")


class History(Callback):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.rows: list[dict[str, float]] = []
        self.started = self.last_batch_ended = self.lr = 0.0
        self.validated, self.seconds_before_resume = False, 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        lines = read_text(self.path).splitlines() if self.path.exists() else []
        self.rows = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(lines)]
        self.started = time.perf_counter() - self.seconds_before_resume

    def state_dict(self) -> dict[str, float]:
        return {"spent": time.perf_counter() - self.started}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        self.seconds_before_resume = state_dict["spent"]

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started, self.validated = time.perf_counter(), False

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.validated = True

    def on_train_batch_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        self.lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        self.last_batch_ended = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        metrics = {name: float(v) for name, v in trainer.callback_metrics.items() if "/" in name}
        # After a resume, Lightning may call this again for an epoch that had finished.
        if not (trainer.is_global_zero and self.last_batch_ended):
            return
        if not self.validated:  # Lightning still holds an earlier epoch's scores
            metrics = {name: v for name, v in metrics.items() if not name.startswith("val/")}
        times = {
            "train_seconds": self.last_batch_ended - self.started,
            "seconds": time.perf_counter() - self.started,
        }
        row = {"epoch": trainer.current_epoch + 1, "step": trainer.global_step, "lr": self.lr}
        # After a resume, the epochs since the checkpoint are run again.
        self.rows = [old for old in self.rows if old["epoch"] < row["epoch"]]
        self.rows.append(row | metrics | times)
        for logger in trainer.loggers:  # at the epoch's last step, where Lightning puts its means
            logger.log_metrics({"lr": self.lr} | times, trainer.global_step - 1)
        self._write()
        printed = [f"{k} {value:.4g}" for k, value in self.rows[-1].items() if PRINTED.fullmatch(k)]
        note(f"Epoch {row['epoch']}: {'  '.join(printed)}")

    def _write(self) -> None:
        table = io.StringIO()
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        writer = csv.DictWriter(table, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: f"{value:.8g}" for name, value in row.items()} for row in self.rows)
        write_text(self.path, table.getvalue())
