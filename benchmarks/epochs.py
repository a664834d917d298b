"""An epoch of a real run on generated shapes, and the same epoch in a bare PyTorch loop."""

import copy
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.utils.data import DataLoader
from workloads import caption_loss

from tuwen.experiment.building import build, changed
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.stage_training import Stages
from tuwen.experiment.train import prepare_module
from tuwen.experiment.trainers import automatic_precision, build_trainer, quieten_lightning
from tuwen.hardware import fast_float32
from tuwen.storage.files import read_text
from tuwen.training.task import Setup

CPU = torch.device("cpu")
ONE_EPOCH = [
    *("trainer=cpu", "trainer.max_epochs=1", "trainer.limit_val_batches=1"),
    *("trainer.enable_progress_bar=false", "callbacks.samples=null"),
]


class Epochs:
    def __init__(self, *settings: str) -> None:
        quieten_lightning()
        config = ConfigLoader().compose([*ONE_EPOCH, *settings])
        self.data = build("data", config.data)
        task, setup = build("task", config.model.task), Setup(self.data, CPU, Stages())
        self.config = changed(config, {"monitor": task.plan(self.data, config.monitor).monitor})
        self.module = prepare_module(config, task, setup)

    def whole(self) -> float:
        """Seconds of training, with every callback and the logger, and without validation."""
        with TemporaryDirectory() as folder:
            config = copy.deepcopy(self.config)
            config.run_dir = folder
            with fast_float32(CPU):
                build_trainer(config).fit(self.module, datamodule=self.data)
            (row,) = csv.DictReader(read_text(Path(folder, "history.csv")).splitlines())
        return float(row["train_seconds"])

    @fast_float32(CPU)
    def bare(self) -> None:
        """Of a captioner, from the same cache."""
        decoder, dataset = self.module.decoder.train(), self.module.datasets["train"]
        optimizer, is_mixed = self.module.build_optimizer(), "mixed" in automatic_precision("cpu")
        for batch in DataLoader(dataset, self.data.batch_size, True, collate_fn=dataset.collate):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
                loss = caption_loss(decoder, batch.photos, batch.captions, batch.owners)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(
                decoder.parameters(), self.config.trainer.gradient_clip_val
            )
            optimizer.step()
