"""The base of a helper network that is trained once and cached, such as the tagger."""

from collections.abc import Sized
from typing import cast

from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from tuwen.experiment.trainers import with_scheduler
from tuwen.training.optimization import Optimization
from tuwen.training.protocols import Checkpoint
from tuwen.vision.backbone import Backbone, frozen_weights


class StageModule(LightningModule):
    def __init__(self, optimization: Optimization, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.optimization, self.backbone = optimization, backbone

    def validation_step(self, batch: tuple[Sized, ...], batch_index: int) -> None:
        """The training loss, weighted by the number of rows in the batch's second item."""
        loss = cast(Tensor, self.training_step(batch, batch_index))
        self.log("val/loss", loss, batch_size=len(batch[1]), prog_bar=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        pretrained = self.backbone.parameters() if self.backbone else ()
        optimizer = self.optimization.build(self, pretrained)
        return with_scheduler(optimizer, self.optimization, self.trainer)

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        for name in frozen_weights(self.backbone):
            del checkpoint["state_dict"][name]

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint["state_dict"].update(frozen_weights(self.backbone))
