"""DF-GAN's losses: the hinge with mismatched pairs, and the matching-aware gradient penalty."""

from collections.abc import Callable

import torch
from torch import Tensor

PENALTY_WEIGHT, PENALTY_POWER = 2.0, 6


def hinge_loss(matched: Tensor, fake: Tensor, mismatched: Tensor) -> Tensor:
    """Of the discriminator's scores. A batch of one has no mismatched pair."""
    wrong_text = (1 + mismatched).relu().sum() / max(1, len(mismatched))
    return (1 - matched).relu().mean() + ((1 + fake).relu().mean() + wrong_text) / 2


def gradient_penalty(
    discriminator: Callable[[Tensor, Tensor], Tensor], photos: Tensor, sentences: Tensor
) -> Tensor:
    """Flattens the score around real, matched pairs. In float32: float16 overflows at norm 6.4."""
    with torch.autocast(photos.device.type, enabled=False):
        pair = [tensor.detach().float().requires_grad_() for tensor in (photos, sentences)]
        gradients = torch.autograd.grad(discriminator(*pair).sum(), pair, create_graph=True)
        squared_norms = torch.stack([g.square().flatten(1).sum(1) for g in gradients]).sum(0)
        return PENALTY_WEIGHT * squared_norms.pow(PENALTY_POWER / 2).mean()
