"""What the modules that generate text share: their logs, and the scores of their validation."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn import functional as F

from tuwen.metrics.gathered import CaptionMetric, Outcome


class Tokens(NamedTuple):
    """A model's prediction of each token of a batch's references."""

    logits: Tensor  # [tokens, vocabulary]
    targets: Tensor  # [tokens]
    owners: Tensor  # [tokens]: which of the batch's photos or sequences each belongs to

    def are_right(self) -> Tensor:
        # argmax is five times slower in bfloat16
        return self.logits.detach().max(1).indices == self.targets


class Referenced(Protocol):
    """A batch, with an entry for each photo or sequence."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def references(self) -> Sequence[Sequence[str]]: ...


class ValidationScores(CaptionMetric):
    def add(self, batch: Referenced, texts: list[str], tokens: Tokens) -> dict[str, list[Outcome]]:
        """Returns what `validation_step` gives the callbacks."""
        losses = F.cross_entropy(tokens.logits.float(), tokens.targets, reduction="none")
        by_token = torch.stack([losses, tokens.are_right(), torch.ones_like(losses)], 1)
        totals = by_token.new_zeros(len(texts), 3).index_add(0, tokens.owners, by_token).tolist()
        rows = zip(batch.names, texts, batch.references, totals, strict=True)
        outcomes = [Outcome(name, text, references, *sums) for name, text, references, sums in rows]
        self.update(outcomes)
        return {"outcomes": outcomes}

    def log_to(self, module: LightningModule) -> None:
        for name, value in self.compute().items():  # already the same on every process
            module.log(f"val/{name}", value, prog_bar=name == "cider")
        self.reset()


def log_cross_entropy(module: LightningModule, loss: Tensor, tokens: Tokens) -> Tensor:
    accuracy = 100 * tokens.are_right().float().mean()
    return log_loss(module, loss, len(tokens.targets), accuracy=accuracy)


def log_loss(module: LightningModule, loss: Tensor, weight: int, **more: Tensor) -> Tensor:
    means = {f"train/{name}": value for name, value in {"loss": loss, **more}.items()}
    module.log_dict(means, on_step=False, on_epoch=True, batch_size=weight, sync_dist=True)
    if (module.global_step + 1) % (getattr(module.trainer, "log_every_n_steps", 0) or 1) == 0:
        module.log("loss", loss)  # `prog_bar=True` would wait for the device in every step
        module.trainer.progress_bar_metrics["loss"] = loss.item()
    return loss
