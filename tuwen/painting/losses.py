"""Each discriminator's losses."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.painting.networks.discriminator import Discriminator
from tuwen.painting.networks.projected_discriminator import ProjectedDiscriminator

SHARPNESS = 10  # of the contrastive softmax
SOUGHT_VARIETY = 0.8  # as a share of the variety among photos, whose subjects differ too


def hinge_loss(matched: Tensor, fake: Tensor, mismatched: Tensor) -> Tensor:
    """Of the discriminator's scores. A batch of one has no mismatched pair."""
    wrong_text = (1 + mismatched).relu().sum() / max(1, mismatched.numel())
    return (1 - matched).relu().mean() + ((1 + fake).relu().mean() + wrong_text) / 2


def contrastive_loss(pictures: Tensor, sentences: Tensor) -> Tensor:
    """Each picture must find its sentence in the batch, and each sentence its picture."""
    logits = SHARPNESS * (F.normalize(pictures.float()) @ F.normalize(sentences).T).float()
    own = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


def mode_seeking_loss(pictures: Tensor, redrawn: Tensor, photos: Tensor) -> Tensor:
    """After Mao et al. 2019: other noise must give a sentence other colours, quarter by quarter.

    It asks for no more than `photos` show, so it cannot be met with ever louder pictures.
    """

    def apart(first: Tensor, second: Tensor) -> Tensor:
        return F.avg_pool2d((first - second).float(), first.shape[-1] // 2).abs().mean()

    sought = SOUGHT_VARIETY * apart(photos, photos.roll(1, 0))
    return (sought - apart(pictures, redrawn)).relu()


@dataclass(frozen=True)
class OneWayLosses:
    """`real` and `fake` are `views` of a batch, which stay the same through both updates."""

    network: Discriminator

    def views(self, pictures: Tensor) -> list[Tensor]:
        return [pictures]

    def discriminator_loss(self, real: list[Tensor], fake: list[Tensor], texts: Tensor) -> Tensor:
        judge, encoded = self.network.judge, self.network.encode(*real)
        matched, mismatched = judge(encoded, texts), judge(encoded[:-1], texts[1:])
        return hinge_loss(matched, self.network(*fake, texts), mismatched)

    def generator_loss(self, fake: list[Tensor], texts: Tensor) -> Tensor:
        return -self.network(*fake, texts).mean()


@dataclass(frozen=True)
class ProjectedLosses:
    """Each verdict has a hinge of its own. The matching is learned from real photos alone."""

    network: ProjectedDiscriminator
    matching_weight: float

    def views(self, pictures: Tensor) -> list[Tensor]:
        return self.network.project(pictures)

    def discriminator_loss(self, real: list[Tensor], fake: list[Tensor], texts: Tensor) -> Tensor:
        judge, count = self.network.judge, len(texts)
        both = self.network.encode([torch.cat(pair) for pair in zip(real, fake, strict=True)])
        scores = judge(both, texts.repeat(2, 1))
        wrong = judge([x[: count - 1] for x in both], texts[1:])
        losses = [hinge_loss(s[:count], s[count:], w) for s, w in zip(scores, wrong, strict=True)]
        if self.matching_weight:
            losses.append(contrastive_loss(self.network.as_sentences(real), texts))
        return torch.stack(losses).sum()

    def generator_loss(self, fake: list[Tensor], texts: Tensor) -> Tensor:
        scores = self.network.judge(self.network.encode(fake), texts)
        loss = -torch.stack([each.mean() for each in scores]).sum()
        if not self.matching_weight:
            return loss
        matching = contrastive_loss(self.network.as_sentences(fake), texts)
        return loss + self.matching_weight * matching
