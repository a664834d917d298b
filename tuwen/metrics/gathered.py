"""Caption scores over a whole split, gathered from every process."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from tuwen.metrics.captions import score_captions


class Outcome(NamedTuple):
    """A model's result for one photo: its own caption, and how well it predicted the references."""

    name: str
    caption: str
    references: Sequence[str]
    loss: float  # summed over the tokens
    correct: int
    tokens: int


class CaptionMetric(Metric):
    """Counts each photo once, though a distributed sampler pads its shards with repeats."""

    full_state_update = False
    lines: list[Tensor]

    def __init__(self, tokenizer: str = "auto") -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.add_state("lines", [], dist_reduce_fx="cat")  # JSON as bytes: only tensors gather

    def update(self, outcomes: Sequence[Outcome]) -> None:
        text = "".join(json.dumps(outcome) + "\n" for outcome in outcomes)
        self.lines.append(torch.tensor(list(text.encode()), dtype=torch.uint8, device=self.device))

    def compute(self) -> dict[str, float]:
        lines = bytes(dim_zero_cat(self.lines).tolist()).splitlines()
        outcomes = {row[0]: Outcome(*row) for row in map(json.loads, lines)}
        references = {name: outcome.references for name, outcome in outcomes.items()}
        captions = {name: outcome.caption for name, outcome in outcomes.items()}
        tokens = sum(outcome.tokens for outcome in outcomes.values())
        return {
            "loss": sum(outcome.loss for outcome in outcomes.values()) / tokens,
            "accuracy": 100 * sum(outcome.correct for outcome in outcomes.values()) / tokens,
            **score_captions(references, captions, self.tokenizer, meteor=False).values,
        }
