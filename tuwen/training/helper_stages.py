"""How a task has a helper network trained, without knowing Lightning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader

from tuwen.errors import require, require_counts
from tuwen.targets import Settings


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    module: Settings | None = None  # its Lightning module, by `_target_`
    lr: float = 0.001
    batch_size: int = 32
    max_epochs: int = 30
    patience: int = 3
    seed: int = 0

    def check(self, stage: str) -> None:
        counts = ("max_epochs", "batch_size", "patience")
        require_counts(**{f"{stage}.{name}": getattr(self, name) for name in counts})
        require_counts(0, **{f"{stage}.seed": self.seed})
        require(isinstance(self.lr, int | float) and self.lr > 0, f"{stage}.lr must be above 0.")


# From the stage's name, its cache key, its Lightning module, and a loader for each split.
StageTrainer = Callable[
    [str, object, Any, Callable[[str], DataLoader[object]], StageSettings, torch.device], None
]
