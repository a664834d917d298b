"""DF-GAN's matching-aware gradient penalty, which flattens the score around real, matched pairs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.painting.networks.discriminator import Discriminator, DownBlock

PENALTY_WEIGHT, PENALTY_POWER = 2.0, 6


def gradient_penalty(discriminator: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Of any discriminator. In float32: float16 overflows at a norm of 6.4."""
    with torch.autocast(inputs[0].device.type, enabled=False):
        real = [tensor.detach().float().requires_grad_() for tensor in inputs]
        return _penalty(torch.autograd.grad(discriminator(*real).sum(), real, create_graph=True))


def one_way_penalty(discriminator: Discriminator, photos: Tensor, sentences: Tensor) -> Tensor:
    """A faster form of that penalty: a piecewise-linear network's gradient is its transpose.

    Autograd would also send zeros back through the forward pass, by slow kernels.
    """
    device = photos.device.type
    has_range = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) != torch.half
    kinks: dict[nn.Module, Tensor] = {}
    with torch.autocast(device, enabled=has_range), ExitStack() as hooks:
        for layer in discriminator.modules():
            if isinstance(layer, nn.LeakyReLU):
                hook = layer.register_forward_hook(lambda m, _, y: kinks.update({m: y.detach()}))
                hooks.callback(hook.remove)
        ones = torch.ones_like(discriminator(photos, sentences)).view(-1, 1, 1, 1)
        joint, size = _transposed(discriminator.head, ones, kinks), sentences.shape[1]
        by_photo = _transposed(discriminator.trunk, joint[:, :-size], kinks)
    return _penalty([by_photo.float(), joint[:, -size:].float().sum((2, 3))])


def _transposed(layer: nn.Module, g: Tensor, kinks: Mapping[nn.Module, Tensor]) -> Tensor:
    """From the gradient at a layer's output to that at its input."""
    match layer:
        case nn.Sequential():
            for each in reversed(layer):
                g = _transposed(each, g, kinks)
            return g
        case DownBlock():
            shortcut = F.interpolate(_transposed(layer.shortcut, g, kinks) / 4, scale_factor=2)
            return shortcut + _transposed(layer.residual, layer.gate(g), kinks)
        case nn.Conv2d(padding=tuple(padding)):
            g = g.contiguous(memory_format=torch.channels_last)
            return F.conv_transpose2d(g, layer.weight, None, layer.stride, padding)
        case nn.LeakyReLU():
            return torch.ops.aten.leaky_relu_backward(g, kinks[layer], layer.negative_slope, True)
        case nn.Identity():
            return g
    raise TypeError(f"{type(layer).__name__} has no transpose here. Use gradient_penalty.")


def _penalty(gradients: Sequence[Tensor]) -> Tensor:
    squared_norms = torch.stack([g.square().flatten(1).sum(1) for g in gradients]).sum(0)
    return PENALTY_WEIGHT * squared_norms.pow(PENALTY_POWER / 2).mean()
