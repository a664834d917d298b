"""Each discriminator's losses."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.painting.codes import thumbnails
from tuwen.painting.networks.discriminator import Discriminator
from tuwen.painting.networks.frozen_features import STAGES
from tuwen.painting.networks.projected_discriminator import ProjectedDiscriminator
from tuwen.painting.penalty import gradient_penalty, one_way_penalty

SHARPNESS = 10  # of the contrastive softmax
THUMBNAIL_WEIGHT = 2


def hinge_loss(matched: Tensor, fake: Tensor, mismatched: Tensor) -> Tensor:
    """Of the discriminator's scores. A batch of one has no mismatched pair."""
    wrong_text = (1 + mismatched).relu().sum() / max(1, mismatched.numel())
    return (1 - matched).relu().mean() + ((1 + fake).relu().mean() + wrong_text) / 2


def contrastive_loss(pictures: Tensor, sentences: Tensor) -> Tensor:
    """Each picture must find its sentence in the batch, and each sentence its picture."""
    logits = SHARPNESS * (F.normalize(pictures.float()) @ F.normalize(sentences).T).float()
    own = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


def redrawing_loss(
    fake: list[Tensor], real: list[Tensor], pictures: Tensor, photos: Tensor, is_semantic: bool
) -> Tensor:
    """How far each picture is from its photo, in the frozen networks' features and in colour.

    A network's last stage counts only with a semantic code, and as its mean over the picture.
    """
    pairs = []
    for number, pair in enumerate(zip(fake, real, strict=True)):
        if number % STAGES < STAGES - 1:
            pairs.append(pair)
        elif is_semantic:
            pairs.append((pair[0].mean((2, 3)), pair[1].mean((2, 3))))
    cosines = torch.stack([F.cosine_similarity(a.float(), b.float()).mean() for a, b in pairs])
    colours = F.l1_loss(thumbnails(pictures), thumbnails(photos))
    return (2 - 2 * cosines).sum() + THUMBNAIL_WEIGHT * colours  # 2 - 2 cos: the squared distance


def background_loss(pictures: Tensor, noise: Tensor, photos: Tensor) -> Tensor:
    """The first three numbers of the noise choose the colour of a picture's rim.

    They are mapped to a Gaussian of the photos' rims, so every prompt gets all their variety.
    Each cell is held to that colour, since one white stripe would satisfy their mean.
    """
    with torch.autocast(photos.device.type, enabled=False):
        real = _rim(photos).quantile(0.5, dim=2)
        covariance = real.T.cov(correction=0) + 1e-4 * torch.eye(3, device=real.device)
        root = torch.linalg.cholesky_ex(covariance).L  # which does not wait for the device
        chosen = real.mean(0) + noise[:, :3] @ root.T
        return (_rim(pictures) - chosen[:, :, None]).abs().mean()


def _rim(pictures: Tensor) -> Tensor:
    """The colours of the outer cells of an 8 x 8 grid: [pictures, 3, cells]."""
    cells = thumbnails(pictures)
    sides = cells[:, :, 0], cells[:, :, -1], cells[:, :, 1:-1, 0], cells[:, :, 1:-1, -1]
    return torch.cat(sides, dim=2)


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

    def penalty(self, real: list[Tensor], texts: Tensor) -> Tensor:
        return one_way_penalty(self.network, real[0], texts)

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

    def penalty(self, real: list[Tensor], texts: Tensor) -> Tensor:
        """With respect to the frozen features, which stand for the picture."""
        return gradient_penalty(self._scores, texts, *real)

    def generator_loss(self, fake: list[Tensor], texts: Tensor) -> Tensor:
        loss = -self._scores(texts, *fake).mean()
        if not self.matching_weight:
            return loss
        matching = contrastive_loss(self.network.as_sentences(fake), texts)
        return loss + self.matching_weight * matching

    def _scores(self, texts: Tensor, *views: Tensor) -> Tensor:
        """For each picture, the sum of its verdicts."""
        verdicts = self.network.judge(self.network.encode(views), texts)
        return torch.stack([each.mean(1) for each in verdicts]).sum(0)
