"""Finished captions, and the choice among them."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import torch

from tuwen.metrics.cider_d import CiderD, padded


class Hypothesis(NamedTuple):
    words: list[int]  # without START and END
    score: float  # log-probability / (length, END included) ** length_penalty
    is_cut: bool = False  # truncated at max_length


def best_of_each(groups: Sequence[Sequence[Hypothesis]], count: int) -> list[Hypothesis]:
    """Take every group's best before any group's second best. All lists are best first."""
    ranks = (_best_first(filter(None, rank)) for rank in zip_longest(*groups))
    return _best_first(_distinct(chain.from_iterable(ranks))[:count])


def by_consensus(samples: Sequence[Hypothesis], count: int) -> list[Hypothesis]:
    """Rank the samples by their CIDEr-D against each other, with uniform n-gram weights."""
    words = padded([sample.words for sample in samples])
    others = ~torch.eye(len(samples), dtype=torch.bool)
    agreement = CiderD(int(words.max()) + 1)(words, words, others)
    return _distinct(samples[n] for n in agreement.argsort(descending=True, stable=True))[:count]


def _best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


def _distinct(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return list({tuple(hypothesis.words): hypothesis for hypothesis in hypotheses}.values())
