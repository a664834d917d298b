"""Learning-rate schedules, and building the optimiser."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from tuwen.console import note
from tuwen.errors import as_config_error, require, require_choice, require_counts, require_fractions


@dataclass(frozen=True)
class Schedule:
    """conf/scheduler/_defaults.yaml explains the settings."""

    kind: str = "constant"
    warmup_steps: int = 0
    every_epochs: int = 8
    factor: float = 0.8
    warmup_share: float | None = None

    def __post_init__(self) -> None:
        require_choice("scheduler.kind", self.kind, ["constant", "step", "cosine"])
        require_counts(0, warmup_steps=self.warmup_steps)
        require_counts(every_epochs=self.every_epochs)
        require(self.factor > 0, "scheduler.factor must be above 0.")
        require_fractions(warmup_share=self.warmup_share or 0)

    def warmup(self, total_steps: float) -> float:
        if self.warmup_share:
            return min(self.warmup_steps, self.warmup_share * total_steps)
        return self.warmup_steps

    def multiplier(self, step: int, steps_per_epoch: int, total_steps: float) -> float:
        warmup = self.warmup(total_steps)
        ramp = min(1.0, (step + 1) / max(1, warmup))
        if self.kind == "step":
            return ramp * self.factor ** (step // (steps_per_epoch * self.every_epochs))
        if self.kind == "cosine":
            done = max(0, step - warmup) / max(1, total_steps - warmup)
            return ramp * (1 + math.cos(math.pi * min(1.0, done))) / 2
        return ramp


@dataclass(frozen=True, kw_only=True)
class RestartedSchedule(Schedule):
    """Runs the whole schedule in `first_epochs`, then restarts it with the rate times `scale`."""

    first_epochs: int
    scale: float

    def multiplier(self, step: int, steps_per_epoch: int, total_steps: float) -> float:
        first = self.first_epochs * steps_per_epoch
        if step < first:
            return super().multiplier(step, steps_per_epoch, min(first, total_steps))
        return self.scale * super().multiplier(step - first, steps_per_epoch, total_steps - first)


@dataclass(frozen=True)
class Optimization:
    optimizer: Callable[[list[dict[str, object]]], Optimizer]
    schedule: Schedule = Schedule()
    pretrained_lr_scale: float = 1.0

    def build(self, network: nn.Module, pretrained: Iterable[Tensor] = ()) -> Optimizer:
        """For the weights that train. Those of them that are `pretrained` have their own rate."""
        tuned = dict.fromkeys(weight for weight in pretrained if weight.requires_grad)
        own = [w for w in network.parameters() if w.requires_grad and w not in tuned]
        with as_config_error("optimizer"):
            optimizer = self.optimizer([{"params": [*group]} for group in (own, tuned) if group])
        if tuned:
            optimizer.param_groups[-1]["lr"] *= self.pretrained_lr_scale
        _fuse(optimizer)
        return optimizer

    def scheduler(self, optimizer: Optimizer, steps_per_epoch: int, total_steps: float) -> LambdaLR:
        schedule = self.schedule
        if total_steps < schedule.warmup(total_steps):
            note(
                f"The run's {total_steps:,} steps end before scheduler.warmup_steps="
                f"{schedule.warmup_steps}, so it never reaches its learning rate."
            )
        return LambdaLR(optimizer, lambda n: schedule.multiplier(n, steps_per_epoch, total_steps))


def _fuse(optimizer: Optimizer) -> None:
    """Uses fused Adam, unless the settings choose an implementation.

    Given to the constructor, `fused` would also unscale gradients, and Lightning would not clip.
    """
    chosen = [optimizer.defaults.get(name) for name in ("fused", "foreach")]
    if type(optimizer) in (Adam, AdamW) and chosen == [None, None]:
        for group in optimizer.param_groups:
            group["fused"] = True
