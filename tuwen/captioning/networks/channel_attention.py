"""Channel attention as in SCA-CNN (Chen et al. 2017): equation 5 of the dual-attention paper."""

import torch
from torch import Tensor, nn


class ChannelAttention(nn.Module):
    def __init__(self, hidden_size: int, size: int) -> None:
        super().__init__()
        self.channel = nn.Linear(1, size)  # W_a, b_a
        self.hidden = nn.Linear(hidden_size, size, bias=False)
        self.score = nn.Linear(size, 1, bias=False)  # b_b would cancel in the softmax

    def forward(self, channel_means: Tensor, h: Tensor) -> Tensor:
        """A weight for each channel, averaging 1: a bare softmax would shrink the features."""
        shift = self.hidden(h) + self.channel.bias
        b = torch.addcmul(shift[:, :, None], self.channel.weight, channel_means[:, None]).tanh()
        beta = (self.score.weight.expand(len(b), -1, -1) @ b)[:, 0].softmax(1)  # [rows, channels]
        return beta * beta.shape[1]
