"""Validate and export an EMA of the weights, while training continues from its own."""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from tuwen.errors import require_fractions
from tuwen.training.ema import update_ema


class WeightAveraging(Callback):
    """Lightning's callback swaps the EMA out before the export, and copies frozen weights too."""

    def __init__(self, decay: float) -> None:
        require_fractions(weight_averaging=decay)
        self.decay, self.step = decay, 0
        self.averages: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.decay:
            start = self.averages or _averaged_tensors(module)
            self.averages = [each.detach().to(module.device, copy=True) for each in start]
            self.step = trainer.global_step

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        module = trainer.lightning_module
        if self.averages and trainer.global_step > self.step:
            self.step = trainer.global_step
            update_ema(self.averages, _averaged_tensors(module), self.decay, self.step)

    @torch.no_grad()
    def _swap(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.averages and not trainer.sanity_checking:
            for average, weight in zip(self.averages, _averaged_tensors(pl_module), strict=True):
                kept = weight.clone()
                weight.copy_(average)
                average.copy_(kept)

    on_validation_start = on_validation_end = _swap

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"averages": self.averages} if self.averages else {}

    def load_state_dict(self, state_dict: dict[str, list[Tensor]]) -> None:
        self.averages = state_dict["averages"]


def _averaged_tensors(module: LightningModule) -> list[Tensor]:
    statistics = [buffer for name, buffer in module.named_buffers() if ".running_" in name]
    return [*(weight for weight in module.parameters() if weight.requires_grad), *statistics]
