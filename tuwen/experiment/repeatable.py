"""Training whose randomness depends only on its seed and its place, so a resume repeats it exactly.

No random state is stored: the order of an epoch, the crops of a batch and the dropout of its step
each get a seed of their own, whatever the number of loader workers.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from tuwen.data.description import PhotoData
from tuwen.experiment.lightning_internals import attached_datamodule, batches_done
from tuwen.targets import Settings
from tuwen.training.seeds import seed_all


class Examples(Protocol):
    """A module's dataset."""

    def __len__(self) -> int: ...

    def collate(self, examples: Any, /) -> object: ...


class Order(NamedTuple):
    """What one batch holds, and its seeds."""

    rows: Sequence[int]
    loading_seed: int
    step_seed: int


def leave_process_group(worker: int) -> None:
    """So that a Ctrl-C leaves the workers alive while training reaches its checkpoint."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()


class _Orders(DistributedSampler[Any]):
    """One process's batches of the epoch that the trainer is in, from where it stands."""

    def __init__(self, rows: int, batch_size: int, trainer: Any) -> None:
        processes, rank = trainer.world_size, trainer.global_rank
        super().__init__(range(rows), processes, rank)  # type: ignore[arg-type]
        self.batch_size, self.trainer = batch_size, trainer
        self.run_seed = trainer.strategy.broadcast(torch.initial_seed())  # the user may set none

    def __len__(self) -> int:
        return -(-self.num_samples // self.batch_size)

    def __iter__(self) -> Iterator[Order]:
        epoch, size = self.trainer.current_epoch, self.batch_size
        done = batches_done(self.trainer)
        # Torch adds the epoch to the seed, which would give seed 1 the second epoch of seed 0.
        self.seed, self.epoch = self._seeds(epoch)[0], 0
        rows = list(super().__iter__())
        for number in range(done, len(self)):
            seeds = self._seeds(epoch, 1 + number, self.rank)
            yield Order(rows[number * size : (number + 1) * size], *seeds)

    def _seeds(self, *place: int) -> list[int]:
        return np.random.SeedSequence(self.run_seed, spawn_key=place).generate_state(2).tolist()


@dataclass
class _Batches(Dataset[Any]):
    examples: Any
    collate: Callable[[list[Any]], Any]

    def __getitem__(self, order: Order) -> tuple[Any, int]:
        seed_all(order.loading_seed)
        return self.collate([self.examples[row] for row in order.rows]), order.step_seed


def _unchanged(batch: Any) -> Any:
    return batch


class RepeatableLoader(DataLoader[Any]):
    """Shuffled batches for a Lightning trainer. It seeds the step that follows each batch."""

    def __init__(
        self,
        examples: Any,
        batch_size: int,
        collate: Callable[[list[Any]], Any],
        trainer: Any,
        **options: Any,
    ) -> None:
        orders = _Orders(len(examples), batch_size, trainer)
        batches = _Batches(examples, collate)
        super().__init__(batches, None, sampler=orders, collate_fn=_unchanged, **options)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, since Lightning calls this before it has restored the trainer's place.
        for batch, seed in super().__iter__():
            seed_all(seed)
            yield batch


def batch_loader(examples: Examples, split: str, trainer: Trainer) -> DataLoader[object]:
    """In the sizes that the trainer's datamodule gives."""
    data: PhotoData = attached_datamodule(trainer)
    size = data.batch_size if split == "train" else data.eval_batch_size
    size *= getattr(examples, "batches_at_once", 1)
    options: Settings = {
        "num_workers": data.num_workers,
        "persistent_workers": data.num_workers > 0,
        "worker_init_fn": leave_process_group,
        "pin_memory": trainer.strategy.root_device.type == "cuda",
    }
    if split == "train":
        return RepeatableLoader(examples, size, examples.collate, trainer, **options)
    return DataLoader(cast(Dataset[object], examples), size, collate_fn=examples.collate, **options)
