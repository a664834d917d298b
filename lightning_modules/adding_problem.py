"""Deep-NIC's test of a cell's memory, section 3.1. See docs/deep_nic.md."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from lightning_modules.task_module import TaskModule
from tuwen.captioning.adding import AddingData, AddingModel, AddingTask
from tuwen.captioning.networks.adding import Adder
from tuwen.captioning.networks.indrnn import clamp_recurrent_weights
from tuwen.training.task import Setup


class AddingProblem(TaskModule[AddingModel]):
    task_type = AddingTask

    def build(self, setup: Setup[AddingData]) -> None:
        network = {"length": setup.data.length, **self.settings}
        self.restore(AddingModel(Adder(**network), network))

    def restore(self, pipeline: AddingModel) -> None:
        self.pipeline, self.adder = pipeline, pipeline.adder

    def training_step(self, batch: list[Tensor], batch_index: int) -> Tensor:
        return self._log_mse(batch, "train/loss")

    def validation_step(self, batch: list[Tensor], batch_index: int) -> None:
        self._log_mse(batch, "val/mse")

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        clamp_recurrent_weights(self.adder)

    def _log_mse(self, batch: list[Tensor], name: str) -> Tensor:
        sequences, sums = batch
        error = F.mse_loss(self.adder(sequences).float(), sums)
        self.log(name, error, on_step=False, on_epoch=True, batch_size=len(sums), sync_dist=True)
        return error
