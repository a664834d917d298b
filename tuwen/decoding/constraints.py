"""Masks, penalties and sampling for the next word."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tuwen.errors import require
from tuwen.text.vocabulary import END, PAD, START, UNKNOWN

ALMOST_ZERO = 1e-30  # a smaller setting may round to 0 in float32, and make each probability NaN


def forbid_tokens(log_probs: Tensor, words: Tensor, max_length: int, no_repeat_ngram: int) -> None:
    """Set to minus infinity, in place, what may not follow `words`: [rows, length so far]."""
    length = words.shape[1]
    log_probs[:, [PAD, START, UNKNOWN]] = -torch.inf
    if length == 0:
        log_probs[:, END] = -torch.inf
    if length == max_length:
        log_probs[:, END + 1 :] = -torch.inf
    if 0 < no_repeat_ngram <= length:
        ngrams = words.unfold(1, no_repeat_ngram, 1)  # [rows, ngrams, n]
        ending = words[:, None, length - no_repeat_ngram + 1 :]
        would_repeat = (ngrams[..., :-1] == ending).all(2)
        log_probs.scatter_(1, ngrams[..., -1].where(would_repeat, PAD), -torch.inf)


def require_finite(logits: Tensor) -> None:
    """Each row must have a token to choose."""
    require(
        logits.amax(1).isfinite().all(),
        "The model's output is not a number. In float16 it has overflowed: use the precision "
        "bfloat16 or float32. In training it may have diverged: lower optimizer.lr.",
    )


def penalize_repeats(log_probs: Tensor, words: Tensor, penalty: float) -> None:
    """Keskar et al. 2019, in place: the log-probability of a word already used is multiplied."""
    if penalty != 1:
        log_probs.scatter_(1, words, log_probs.gather(1, words) * penalty)


def sampling_distribution(
    log_probs: Tensor, temperature: float, top_k: int, top_p: float
) -> Tensor:
    temperature, top_p = max(temperature, ALMOST_ZERO), max(top_p, ALMOST_ZERO)
    if not top_k and top_p == 1:  # sorting would cost more than the decoder's step
        return ((log_probs - log_probs.amax(1, keepdim=True)) / temperature).softmax(1)
    ranked, order = log_probs.topk(min(top_k or log_probs.shape[1], log_probs.shape[1]), dim=1)
    probs = ((ranked - ranked[:, :1]) / temperature).softmax(1)
    if top_p < 1:
        probs = probs.masked_fill(probs.cumsum(1) - probs >= top_p, 0)
    return torch.zeros_like(log_probs).scatter(1, order, probs / probs.sum(1, keepdim=True))


def draw_words(probs: Tensor, generators: Sequence[torch.Generator] = ()) -> Tensor:
    """Sample a word for each row. Each generator samples an equal chunk of the rows.

    `multinomial` is slow on a CPU, but much less sensitive to rounding than `searchsorted`.
    """
    if generators:
        shares = zip(probs.chunk(len(generators)), generators, strict=True)
        return torch.cat([rows.multinomial(1, generator=own)[:, 0] for rows, own in shares])
    if not probs.is_cpu:
        return probs.multinomial(1)[:, 0]
    sums = probs.cumsum(1)
    points = (1 - torch.rand_like(sums[:, -1:])) * sums[:, -1:]  # never 0, which would be PAD
    return torch.searchsorted(sums, points)[:, 0]
