"""Which continuations a beam search keeps.

`candidates` holds total log-probabilities: [photos, beams, vocabulary]. Each function returns the
kept totals, and their indices into a photo's flattened candidates: both [photos, kept].
"""

import torch
from torch import Tensor


def keep_best(candidates: Tensor, size: int) -> tuple[Tensor, Tensor]:
    flat = candidates.flatten(1)
    return flat.topk(min(size, flat.shape[1]), dim=1)


def keep_diverse(
    candidates: Tensor, size: int, groups: int, diversity: float
) -> tuple[Tensor, Tensor]:
    """Diverse beam search (Vijayakumar et al. 2016): penalise the words of earlier groups."""
    photos, beams, words = candidates.shape
    width, word_counts, kept = max(1, beams // groups), candidates.new_zeros(photos, words), []
    for group in range(groups):
        first = group * width % beams  # at the first step, one beam starts every group
        group_scores = candidates[:, first : first + width] - diversity * word_counts[:, None]
        penalized, indices = keep_best(group_scores, size // groups)
        word_counts.scatter_add_(1, indices % words, penalized.isfinite().float())
        kept.append(first * words + indices)
    indices = torch.cat(kept, dim=1)
    return candidates.flatten(1).gather(1, indices), indices


def keep_by_progress(
    candidates: Tensor, size: int, missing: Tensor, needed: int
) -> tuple[Tensor, Tensor]:
    """Grid beam search (Hokamp and Liu 2017): a beam for each count of missing required words.

    In a single beam, the captions that put off an unlikely word would push out all the others.
    """
    missing = missing.view_as(candidates)
    banks = (candidates.masked_fill(missing != n, -torch.inf) for n in range(needed + 1))
    totals, indices = zip(*(keep_best(bank, size) for bank in banks), strict=True)
    return torch.cat(totals, dim=1), torch.cat(indices, dim=1)
