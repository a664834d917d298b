"""What `train` asks of a task. Its constructor loads the data and refuses wrong settings."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer

from tuwen.experiment.results import write_results
from tuwen.pipelines.storage import load_model


class Task(ABC):
    config: DictConfig
    training_set: str  # in words

    @abstractmethod
    def prepare(self, device: torch.device) -> Any:
        """Builds the stages and the datasets, and returns the Lightning module."""

    def describe_start(self, module: Any) -> dict[str, Any]:
        """What metrics.json says of the model that the run began from, if it began from one."""
        return {}

    def conclude(
        self, trainer: Trainer, facts: dict[str, Any], resumed_at: list[int]
    ) -> dict[str, Any]:
        """Scores the exported model, writes the results, and returns what metrics.json holds."""
        model = self.exported(trainer.strategy.root_device)
        return write_results(self.config, model, self, facts, resumed_at, trainer)

    def exported(self, device: torch.device) -> Any:
        return load_model(self.config.run_dir, device, allow_custom_code=True)  # it just trained
