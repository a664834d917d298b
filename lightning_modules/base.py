"""What every module shares: a backbone, an optimiser, and checkpoints with no frozen weights."""

import math
from typing import Any

from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import nn

from tuwen.training.optimization import Optimization
from tuwen.vision.backbone import Backbone

CHECKPOINT_FORMAT_VERSION = 1


class BackboneModule(LightningModule):
    def __init__(self, backbone: Backbone, optimization: Optimization) -> None:
        super().__init__()
        self.backbone, self.optimization = backbone, optimization

    def own_parameters(self) -> list[nn.Parameter]:
        return [p for name, p in self.named_parameters() if not name.startswith("backbone.")]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = self.optimization.build(self.own_parameters(), self.backbone.parameters())
        self.trainer.fit_loop.setup_data()  # which counts the batches
        total_steps = self.trainer.estimated_stepping_batches
        per_epoch = math.ceil(
            self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        )
        scheduler = self.optimization.scheduler(optimizer, per_epoch, total_steps)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = CHECKPOINT_FORMAT_VERSION
        for name in self._frozen_weights():
            del checkpoint["state_dict"][name]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"].update(self._frozen_weights())

    def _frozen_weights(self) -> dict[str, Any]:
        return {} if self.backbone.finetune else self.backbone.state_dict(prefix="backbone.")
