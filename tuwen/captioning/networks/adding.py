"""A stack of recurrent cells that reads a whole sequence and answers with one number."""

from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from tuwen.captioning.networks.deep_nic import TORCH_CELLS
from tuwen.captioning.networks.indrnn import IndRNN
from tuwen.errors import require_choice, require_counts


class Adder(nn.Module):
    def __init__(self, length: int, cell: str, depth: int, hidden_size: int) -> None:
        super().__init__()
        require_choice("model.cell", cell, ["indrnn", *TORCH_CELLS])
        require_counts(depth=depth, hidden_size=hidden_size)
        sizes = [2] + [hidden_size] * (depth - 1)
        if cell == "indrnn":
            # As in Li et al.: over the whole sequence a memory may double, and in the last layer,
            # which is read only at the end, it starts out keeping at least half.
            bound = 2 ** (1 / length)
            layers = [IndRNN(size, hidden_size, bound) for size in sizes]
            nn.init.uniform_(layers[-1].u, 1 / bound, bound)
            for layer in layers:  # small, since `length` inputs add up
                nn.init.normal_(layer.input.weight, std=0.001)
                nn.init.zeros_(layer.input.bias)
            self.layers = nn.ModuleList(layers)
        else:
            self.layers = nn.ModuleList(TORCH_CELLS[cell](size, hidden_size) for size in sizes)
        self.output = nn.Linear(hidden_size, 1)

    def forward(self, sequences: Tensor) -> Tensor:
        x = sequences.transpose(0, 1)  # [length, rows, 2]
        batch_sizes = x.new_full((len(x),), len(sequences), device="cpu").long()
        for layer in self.layers:
            if isinstance(layer, IndRNN):
                packed, _ = layer(PackedSequence(x.flatten(0, 1), batch_sizes))
                x = packed.data.unflatten(0, x.shape[:2])
            else:
                x, _ = layer(x)
        return self.output(x[-1])[:, 0]
