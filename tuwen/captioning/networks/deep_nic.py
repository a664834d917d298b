"""Deep-NIC: Cao, Wei, Sun and Xu, "基于IndRNN与BN的深层图像描述模型". See docs/deep_nic.md."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence

from tuwen.captioning.networks.indrnn import IndRNN
from tuwen.captioning.networks.layouts import TimeMajor
from tuwen.decoding.decoder import Decoder, Rows, Step
from tuwen.errors import require, require_choice, require_counts, require_fractions
from tuwen.hardware import run_recurrent
from tuwen.text.vocabulary import PAD
from tuwen.vision.features import Features, FeatureShape

TORCH_CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class Unit(nn.Module):
    """A recurrent layer, then batch norm. Packed input keeps padding out of the statistics."""

    def __init__(
        self, cell: str, size: int, batch_norm: bool, residual: bool, dropout: float, bound: float
    ) -> None:
        super().__init__()
        self.cell = IndRNN(size, size, bound) if cell == "indrnn" else TORCH_CELLS[cell](size, size)
        self.norm = nn.BatchNorm1d(size) if batch_norm else nn.Identity()
        self.dropout = nn.Dropout(dropout)
        self.residual = residual

    def forward(self, x: Tensor, batch_sizes: Tensor) -> Tensor:
        hidden, _ = self._recur(PackedSequence(x, batch_sizes))
        return self._output(x, hidden.data)

    def step(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The state is [rows, parts, size]: an LSTM's has two parts, the other cells' one."""
        parts = [None] if state is None else state.transpose(0, 1).contiguous().split(1)
        before = parts if len(parts) > 1 else parts[0]
        if torch.compiler.is_exporting() and not isinstance(self.cell, IndRNN):
            (hidden,), after = self.cell(x[None], before)  # ONNX has no packed sequences
        else:
            (hidden, *_), after = self._recur(PackedSequence(x, torch.tensor([len(x)])), before)
        after = torch.cat(after) if isinstance(after, tuple) else after
        return self._output(x, hidden), after.transpose(0, 1)

    def _recur(self, inputs: PackedSequence, state: Any = None) -> Any:
        is_own = isinstance(self.cell, IndRNN)
        return self.cell(inputs, state) if is_own else run_recurrent(self.cell, inputs, state)

    def _output(self, x: Tensor, hidden: Tensor) -> Tensor:
        output = self.dropout(self.norm(hidden))
        return x + output if self.residual else output


class DeepNICDecoder(Decoder):
    def __init__(
        self,
        vocabulary_size: int,
        shape: FeatureShape,
        cell: str = "indrnn",
        depth: int = 7,
        hidden_size: int = 512,
        word_size: int | None = 256,  # None: words are one-hot
        batch_norm: bool = True,
        recurrent_bound: float = 1.0,
        photo_every_step: bool = False,
        residual: bool = False,
        dropout: float = 0.0,
        photo_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_choice("model.cell", cell, ["indrnn", *TORCH_CELLS])
        require_counts(depth=depth, hidden_size=hidden_size)
        require_fractions(dropout=dropout, photo_dropout=photo_dropout)
        require(recurrent_bound > 0, "model.recurrent_bound must be above 0.")
        self.photo = nn.Sequential(
            nn.Dropout(photo_dropout), nn.Linear(shape.vector_size, hidden_size)
        )
        self.embedding = nn.Embedding(vocabulary_size, word_size or hidden_size)
        self.word = nn.Linear(word_size, hidden_size) if word_size else nn.Identity()
        self.units = nn.ModuleList(
            Unit(cell, hidden_size, batch_norm, residual, dropout, recurrent_bound)
            for _ in range(depth)
        )
        # Skip connections add up the units' outputs, so their sum needs a norm of its own.
        self.norm = nn.LayerNorm(hidden_size) if residual else nn.Identity()
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden_size, vocabulary_size)
        self.photo_every_step = photo_every_step

    def prepare(self, features: Features) -> Rows:
        return {"photo": self.photo(features.vector)}

    def forward(self, memory: Rows, words: Tensor) -> Tensor:
        tokens = TimeMajor(F.pad(words != PAD, (1, 0), value=True))  # the photo is input 0
        photo, first = memory["photo"].index_select(0, tokens.caption), len(words)
        real_words = words[tokens.caption[first:], tokens.position[first:] - 1]
        x = torch.cat([photo[:first], self._word_input(real_words, photo[first:])])
        for unit in self.units:
            x = unit(x, tokens.batch_sizes)  # [captions + tokens, hidden_size]
        order = tokens.to_caption_major
        return self._logits(x.index_select(0, order[order >= first]))

    def start(self, memory: Rows) -> Rows:
        photo = memory["photo"]
        return self._advance(photo, [None] * len(self.units))[1]

    def step(self, memory: Rows, state: Rows, words: Tensor) -> Step:
        x, state = self._advance(self._word_input(words, memory["photo"]), state["units"].unbind(1))
        return Step(self._logits(x), state)

    def _word_input(self, words: Tensor, photo: Tensor) -> Tensor:
        x = self.word(self.dropout(self.embedding(words)))
        return x + photo if self.photo_every_step else x

    def _advance(self, x: Tensor, states: Sequence[Tensor | None]) -> tuple[Tensor, Rows]:
        advanced = []
        for unit, state in zip(cast(Sequence[Unit], self.units), states, strict=True):
            x, state = unit.step(x, state)
            advanced.append(state)
        return x, {"units": torch.stack(advanced, dim=1)}  # [rows, depth, parts, hidden_size]

    def _logits(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(self.norm(x)))
