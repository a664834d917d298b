"""Several decoders as one: a word's probability is the mean of theirs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from tuwen.decoding.decoder import Decoder, Rows, Step
from tuwen.vision.features import Features


class JointFeatures(Features):
    """Each member's features, which pass for the first member's."""

    members: Sequence[Features]

    @classmethod
    def of(cls, members: Sequence[Features]) -> "JointFeatures":
        joint = cls(*members[0])
        joint.members = members
        return joint


class EnsembleDecoder(Decoder):
    def __init__(self, members: Sequence[Decoder]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def prepare(self, features: Features) -> Rows:
        each = zip(self._decoders, cast(JointFeatures, features).members, strict=True)
        return _joined(decoder.prepare(own) for decoder, own in each)

    def forward(self, memory: Rows, words: Tensor) -> Tensor:
        return _log_mean(decoder(own, words) for decoder, (own,) in self._each(memory))

    def start(self, memory: Rows) -> Rows:
        return _joined(decoder.start(*own) for decoder, own in self._each(memory))

    def step(self, memory: Rows, state: Rows, words: Tensor) -> Step:
        steps = [decoder.step(m, s, words) for decoder, (m, s) in self._each(memory, state)]
        # Members' grids may differ, so the attention is that of the first which has any.
        attention = next((step.attention for step in steps if step.attention is not None), None)
        logits, states = (step.logits for step in steps), (step.state for step in steps)
        return Step(_log_mean(logits), _joined(states), attention)

    @property
    def _decoders(self) -> Sequence[Decoder]:
        return cast(Sequence[Decoder], self.members)

    def _each(self, *joined: Rows) -> Iterator[tuple[Decoder, list[Rows]]]:
        for number, decoder in enumerate(self._decoders):
            yield decoder, [_own(rows, f"{number}/") for rows in joined]


def _joined(each: Iterable[Rows]) -> Rows:
    return {f"{n}/{name}": value for n, rows in enumerate(each) for name, value in rows.items()}


def _own(rows: Rows, prefix: str) -> Rows:
    return {name.removeprefix(prefix): v for name, v in rows.items() if name.startswith(prefix)}


def _log_mean(logits: Iterable[Tensor]) -> Tensor:
    log_probs = torch.stack([each.float().log_softmax(1) for each in logits])
    return log_probs.logsumexp(0) - math.log(len(log_probs))
