"""Stop before a NaN or infinite loss reaches a checkpoint or a validation."""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from tuwen.errors import UserError
from tuwen.processes import Processes

CHECK_EVERY = 50  # losses; reading one makes the host wait for the device


class StopOnNaN(Callback):
    def __init__(self) -> None:
        self.pending: list[tuple[int, Tensor]] = []

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Tensor) -> None:
        self.pending.append((trainer.global_step + 1, loss.detach().float().sum()))
        if len(self.pending) >= CHECK_EVERY:
            self._check(trainer)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        """Sampling from NaN weights raises a RuntimeError that hides the real cause."""
        if isinstance(error, RuntimeError):
            self._raise_if_any(self._non_finite_steps())

    def _check(self, trainer: Trainer, *_: object, **__: object) -> None:
        if self.pending:
            # Gathered, so that all processes stop together.
            found = Processes(trainer.world_size).gather(self._non_finite_steps())
            self._raise_if_any([step for steps in found for step in steps])

    on_validation_start = on_save_checkpoint = on_train_epoch_end = _check

    def _non_finite_steps(self) -> list[int]:
        pending, self.pending = self.pending, []
        are_finite = (
            torch.stack([loss for _, loss in pending]).isfinite().tolist() if pending else []
        )
        return [step for (step, _), ok in zip(pending, are_finite, strict=True) if not ok]

    def _raise_if_any(self, steps: list[int]) -> None:
        if steps:
            raise UserError(
                f"The loss became NaN or infinite at step {min(steps)}, so training stopped. The "
                "checkpoints of earlier epochs are kept. Lower optimizer.lr, or raise "
                "scheduler.warmup_steps."
            )
