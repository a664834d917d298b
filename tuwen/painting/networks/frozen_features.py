"""A pretrained network's last four stages, through which a projected discriminator sees."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.errors import require, require_counts
from tuwen.storage.hub import loading

STAGES = 4


class _Float32Convolution(nn.Conv2d):
    """It ignores autocast on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.to(self.weight.dtype)).to(x.dtype)


class FrozenFeatures(nn.Module):
    def __init__(self, name: str, pretrained: bool, size: int) -> None:
        import timm  # slow to import

        super().__init__()
        require_counts(32, **{"model.projection.size": size})
        with loading(f"the network {name} of model.projection"), _without_timm_warnings():
            network = timm.create_model(name, pretrained, features_only=True).eval()
        self.name, self.size = name, size
        self.channels = network.feature_info.channels()[-STAGES:]
        require(len(self.channels) == STAGES, f"{name} has fewer than four stages.")
        network = _fold_batch_norms(network)
        for layer in filter(_is_strided_depthwise, network.modules()):
            layer.__class__ = _Float32Convolution
        self.network = network.requires_grad_(False).to(memory_format=torch.channels_last)
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(network.pretrained_cfg[key]).view(1, 3, 1, 1))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        x = ((pictures + 1) / 2 - self.get_buffer("mean")) / self.get_buffer("std")
        x = F.interpolate(x, self.size, mode="bilinear", antialias=self.size < x.shape[-1])
        return self.network(x.contiguous(memory_format=torch.channels_last))[-STAGES:]


@contextmanager
def _without_timm_warnings() -> Iterator[None]:
    """It warns of the classifier's weights, which are left out on purpose."""
    logger = logging.getLogger("timm.models._builder")
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False


def _is_strided_depthwise(layer: nn.Module) -> bool:
    """On a CPU, oneDNN has no fast bfloat16 kernel for the gradient of such a convolution."""
    is_depthwise = type(layer) is nn.Conv2d and 1 < layer.groups == layer.in_channels
    return is_depthwise and layer.stride != (1, 1)


def _fold_batch_norms(network: Any) -> Any:
    """Each into the convolution that is registered before it, if that gives the same."""
    folded = copy.deepcopy(network)
    for module in folded.modules():
        for (first, convolution), (second, norm) in pairwise(list(module.named_children())):
            is_pair = type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d
            if is_pair and convolution.out_channels == norm.num_features:
                setattr(module, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, second, nn.Identity())
    probe = torch.linspace(-2, 2, 3 * 64 * 64).view(1, 3, 64, 64).sin()
    with torch.no_grad():
        return folded if folded(probe)[-1].allclose(network(probe)[-1], atol=1e-2) else network
