"""The decoder contract. Training, search and attention maps depend only on this."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from tuwen.vision.features import Features

Rows = dict[str, Tensor]  # every tensor has a row for each photo, caption or beam


def select(rows: Rows, index: Tensor) -> Rows:
    return {name: tensor.index_select(0, index) for name, tensor in rows.items()}


class Step(NamedTuple):
    logits: Tensor  # [rows, vocabulary]
    state: Rows
    attention: Tensor | None = None  # [rows, regions], summing to 1
    sentinel: Tensor | None = None  # [rows]: the attention on the visual sentinel


class Decoder(nn.Module, ABC):
    """A decoder is built from `vocabulary_size`, `shape` and settings that JSON can hold."""

    settings: dict[str, Any]
    uses_labels = False

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # Defaults are recorded too, so that changing one never changes a stored model.
        signature = inspect.signature(cls.__init__)
        arguments = signature.bind_partial(None, *args, **kwargs)
        arguments.apply_defaults()
        positional = [p.name for p in signature.parameters.values() if p.kind <= p.VAR_POSITIONAL]
        named = {name: arguments.arguments.get(name) for name in positional[3:]} | arguments.kwargs
        decoder = super().__new__(cls)
        decoder.__dict__["settings"] = {
            name: value for name, value in named.items() if name not in ("vocabulary_size", "shape")
        }
        return decoder

    @abstractmethod
    def prepare(self, features: Features) -> Rows:
        """Compute the memory, which depends only on the photo. `select` repeats its rows."""

    @abstractmethod
    def forward(self, memory: Rows, words: Tensor) -> Tensor:
        """Logits of the word after each of `words[words != PAD]`: [tokens, vocabulary]."""

    @abstractmethod
    def start(self, memory: Rows) -> Rows:
        """The state before START."""

    @abstractmethod
    def step(self, memory: Rows, state: Rows, words: Tensor) -> Step:
        """Take one word for each row, and predict the next."""
