"""The adding problem (Hochreiter and Schmidhuber 1997): sum the two marked numbers of a list."""

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, default_collate

from tuwen.errors import require, require_counts
from tuwen.experiment.repeatable import RepeatableLoader
from tuwen.storage.stages import fingerprint


class AddingDataModule(LightningDataModule):
    def __init__(
        self,
        name: str,
        length: int,
        sequences: int,
        held_out: int,
        batch_size: int,
        eval_batch_size: int,
        **photo_settings: object,
    ) -> None:
        super().__init__()
        require(not photo_settings.get("root"), "The adding problem has no data.root.")
        require_counts(2, length=length)
        require_counts(sequences=sequences, held_out=held_out)
        require_counts(batch_size=batch_size, eval_batch_size=eval_batch_size)
        self.name, self.length = name, length
        self.batch_size, self.eval_batch_size = batch_size, eval_batch_size
        self.counts = {"train": sequences, "val": held_out, "test": held_out}

    def problems(self, split: str) -> tuple[Tensor, Tensor]:
        """[rows, length, 2] numbers and marks, and their sums. They never depend on the seed."""
        count, generator = self.counts[split], np.random.default_rng(list(self.counts).index(split))
        sequences = np.zeros((count, self.length, 2), np.float32)
        sequences[..., 0] = generator.random((count, self.length))
        for half in np.array_split(np.arange(self.length), 2):
            sequences[np.arange(count), generator.choice(half, count), 1] = 1
        return torch.from_numpy(sequences), torch.from_numpy(sequences.prod(2).sum(1))

    def protocol(self, split: str) -> dict[str, object]:
        size = {"length": self.length, "sequences": self.counts[split]}
        return {"dataset": self.name, "split": split, **size}

    def fingerprint(self) -> str:
        return fingerprint([self.length, self.counts])

    def train_dataloader(self) -> RepeatableLoader:
        problems = TensorDataset(*self.problems("train"))
        return RepeatableLoader(problems, self.batch_size, default_collate, self.trainer)

    def val_dataloader(self) -> DataLoader[tuple[Tensor, ...]]:
        return self.held_out("val")

    def held_out(self, split: str) -> DataLoader[tuple[Tensor, ...]]:
        """Every process reads the whole split: Lightning's own sampler would pad with repeats."""
        problems = TensorDataset(*self.problems(split))
        everything = DistributedSampler[int](problems, num_replicas=1, rank=0, shuffle=False)
        return DataLoader(problems, self.eval_batch_size, sampler=everything)
