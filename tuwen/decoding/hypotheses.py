"""Finished captions, and the choice among them."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import torch

from tuwen.metrics.cider_d import CiderD, padded


class Hypothesis(NamedTuple):
    words: list[int]  # without START and END
    score: float  # log-probability / (length, END included) ** length_penalty
    is_cut: bool = False  # at max_length, where the decoder would have gone on


def best_of_each(groups: Sequence[Sequence[Hypothesis]], count: int) -> list[Hypothesis]:
    """Every group's best before any group's second. The groups and the result are in order."""
    turns = (sorted(filter(None, turn), key=_badness) for turn in zip_longest(*groups))
    return sorted(_distinct(chain.from_iterable(turns))[:count], key=_badness)


def by_consensus(samples: Sequence[Hypothesis], count: int) -> list[Hypothesis]:
    """In the order of their CIDEr-D against the other samples, with all n-grams weighing alike."""
    words = padded([sample.words for sample in samples])
    others = ~torch.eye(len(samples), dtype=torch.bool)
    agreement = CiderD(int(words.max()) + 1)(words, words, others)
    return _distinct(samples[n] for n in agreement.argsort(descending=True, stable=True))[:count]


def _badness(hypothesis: Hypothesis) -> float:
    return -hypothesis.score


def _distinct(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return list({tuple(hypothesis.words): hypothesis for hypothesis in hypotheses}.values())
