"""DF-GAN's learned gate on a residual branch."""

import torch
from torch import Tensor, nn


class Gate(nn.Module):
    """Initialised to zero, so that a network starts as its shortcuts and does not diverge early."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.zeros(()))

    def forward(self, branch: Tensor) -> Tensor:
        return self.gamma * branch
