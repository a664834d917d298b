"""Data loading and seeding that depend only on the seed and the step, so a resume is exact.

No random state is stored: the order of an epoch, the crops of a batch and the dropout of its step
each get a seed of their own, whatever the number of loader workers.
"""

import os
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from tuwen.data.description import PhotoData
from tuwen.experiment.lightning_internals import attached_datamodule, batches_done
from tuwen.targets import Settings
from tuwen.training.seeds import seed_all

T = TypeVar("T")


class Examples(Protocol):
    """A module's dataset."""

    def __len__(self) -> int: ...

    def collate(self, examples: Any, /) -> object: ...


class BatchPlan(NamedTuple):
    """What one batch holds, and its seeds."""

    rows: Sequence[int]
    loading_seed: int
    step_seed: int


def leave_process_group(worker: int) -> None:
    """So that a Ctrl-C leaves the workers alive while training reaches its checkpoint."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()


class _BatchSampler(DistributedSampler[BatchPlan]):
    """This process's remaining batches of the trainer's current epoch."""

    def __init__(self, rows: int, batch_size: int, trainer: Trainer) -> None:
        processes, rank = trainer.world_size, trainer.global_rank
        super().__init__(range(rows), processes, rank)  # type: ignore[arg-type]
        self.batch_size, self.trainer = batch_size, trainer
        self.run_seed = trainer.strategy.broadcast(torch.initial_seed())  # the user may set none

    def __len__(self) -> int:
        return -(-self.num_samples // self.batch_size)

    def __iter__(self) -> Iterator[BatchPlan]:
        epoch, size = self.trainer.current_epoch, self.batch_size
        done = batches_done(self.trainer)
        # Torch adds the epoch to the seed, which would give seed 1 the second epoch of seed 0.
        self.seed, self.epoch = self._seeds(epoch)[0], 0
        rows = cast(list[int], list(super().__iter__()))
        for number in range(done, len(self)):
            seeds = self._seeds(epoch, 1 + number, self.rank)
            yield BatchPlan(rows[number * size : (number + 1) * size], *seeds)

    def _seeds(self, *position: int) -> list[int]:
        return np.random.SeedSequence(self.run_seed, spawn_key=position).generate_state(2).tolist()


@dataclass
class _Batches(Dataset[tuple[object, int]], Generic[T]):
    examples: Sequence[T]
    collate: Callable[[list[T]], object]

    def __getitem__(self, plan: BatchPlan) -> tuple[object, int]:
        seed_all(plan.loading_seed)
        return self.collate([self.examples[row] for row in plan.rows]), plan.step_seed


def _unchanged(batch: T) -> T:
    return batch


class RepeatableLoader(DataLoader[object]):
    """Shuffled batches for a Lightning trainer. It seeds the step that follows each batch."""

    def __init__(
        self,
        examples: Sized | Dataset[T],
        batch_size: int,
        collate: Callable[[list[T]], object],
        trainer: Trainer | None,
        **options: Any,
    ) -> None:
        sampler = _BatchSampler(len(cast(Sized, examples)), batch_size, cast(Trainer, trainer))
        batches = _Batches(cast(Sequence[T], examples), collate)
        super().__init__(batches, None, sampler=sampler, collate_fn=_unchanged, **options)

    def __iter__(self) -> Iterator[object]:  # type: ignore[override]
        # A generator, since Lightning calls this before it has restored the trainer's progress.
        for batch, seed in super().__iter__():
            seed_all(seed)
            yield batch


def batch_loader(examples: Examples, split: str, trainer: Trainer) -> DataLoader[object]:
    """With the batch size and the workers of the trainer's datamodule."""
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
