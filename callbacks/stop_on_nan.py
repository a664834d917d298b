"""Stop before a loss that is not a number reaches the weights."""

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from tuwen.errors import require


class StopOnNaN(Callback):
    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Tensor) -> None:
        require(
            trainer.strategy.reduce_boolean_decision(bool(loss.isfinite())),  # all stop together
            f"The loss became NaN or infinite at step {trainer.global_step + 1}, so training "
            "stopped. The checkpoints of earlier epochs are kept. Lower optimizer.lr, or raise "
            "scheduler.warmup_steps.",
        )
