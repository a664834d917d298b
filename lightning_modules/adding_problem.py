"""Deep-NIC's test of a cell's memory, section 3.1. See docs/deep_nic.md."""

from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.base import OptimizedModule
from tuwen.files import atomically
from tuwen.networks.adding import Adder
from tuwen.networks.indrnn import clamp_recurrent_weights
from tuwen.pipelines.model_folder import FORMAT_VERSION, WEIGHTS
from tuwen.training.optimization import Optimization


class AddingProblem(OptimizedModule):
    def __init__(self, optimization: Optimization, **network: Any) -> None:
        super().__init__(optimization)
        self.adder = Adder(**network)

    def training_step(self, batch: list[Tensor], batch_index: int) -> Tensor:
        return self._error(batch, "train/loss")

    def validation_step(self, batch: list[Tensor], batch_index: int) -> None:
        self._error(batch, "val/mse")

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        clamp_recurrent_weights(self.adder)

    def export(self, folder: Path) -> None:
        with atomically(folder / WEIGHTS) as partial:
            version = {"format_version": str(FORMAT_VERSION)}
            safetensors.torch.save_model(self.adder, str(partial), version)

    def _error(self, batch: list[Tensor], name: str) -> Tensor:
        sequences, sums = batch
        error = F.mse_loss(self.adder(sequences).float(), sums)
        self.log(name, error, on_step=False, on_epoch=True, batch_size=len(sums), sync_dist=True)
        return error
