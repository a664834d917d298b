"""IndRNN: Li et al. 2018, "Independently Recurrent Neural Network". Each neuron recurs alone."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class IndRNN(nn.Module):
    """h[t] = relu(W x[t] + u * h[t-1] + b), called like `nn.RNN` on a sorted packed sequence."""

    def __init__(self, input_size: int, hidden_size: int, bound: float = 1.0) -> None:
        super().__init__()
        self.bound = bound
        self.input = nn.Linear(input_size, hidden_size)
        self.u = nn.Parameter(torch.empty(hidden_size).uniform_(0, min(1.0, bound)))

    @torch.no_grad()
    def clamp_recurrent_weights(self) -> None:
        """Call after each update: a gradient through T steps grows as u ** T."""
        self.u.clamp_(-self.bound, self.bound)

    def forward(
        self, inputs: PackedSequence, state: Tensor | None = None
    ) -> tuple[PackedSequence, Tensor]:
        """The state returned is that of the sequences that reach the last step."""
        drives = self.input(inputs.data).to(self.u.dtype).split(inputs.batch_sizes.tolist())
        h = torch.zeros_like(drives[0]) if state is None else state[0]
        outputs = []
        for drive in drives:
            h = torch.addcmul(drive, self.u, h[: len(drive)]).relu_()
            outputs.append(h)
        return PackedSequence(torch.cat(outputs), inputs.batch_sizes), h[None]


def clamp_recurrent_weights(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, IndRNN):
            layer.clamp_recurrent_weights()
