"""Which continuations a beam search keeps.

`candidates` is the total log-probability of each: [photos, beams, vocabulary]. The result is each
kept one's total, and its place among a photo's candidates: both [photos, kept].
"""

import torch
from torch import Tensor


def keep_best(candidates: Tensor, size: int) -> tuple[Tensor, Tensor]:
    flat = candidates.flatten(1)
    return flat.topk(min(size, flat.shape[1]), dim=1)


def keep_diverse(
    candidates: Tensor, size: int, groups: int, diversity: float
) -> tuple[Tensor, Tensor]:
    """Vijayakumar et al. 2016: a group pays for each word that earlier ones chose at this step."""
    photos, beams, words = candidates.shape
    width, taken, kept = max(1, beams // groups), candidates.new_zeros(photos, words), []
    for group in range(groups):
        first = group * width % beams  # at the first step, one beam starts every group
        own = candidates[:, first : first + width] - diversity * taken[:, None]
        merits, places = keep_best(own, size // groups)
        taken.scatter_add_(1, places % words, merits.isfinite().float())
        kept.append(first * words + places)
    places = torch.cat(kept, dim=1)
    return candidates.flatten(1).gather(1, places), places


def keep_by_progress(
    candidates: Tensor, size: int, missing: Tensor, needed: int
) -> tuple[Tensor, Tensor]:
    """Hokamp and Liu 2017: a beam for each number of required words that are still missing.

    In a single beam, the captions that put off an unlikely word would push out all the others.
    """
    missing = missing.view_as(candidates)
    banks = (candidates.masked_fill(missing != n, -torch.inf) for n in range(needed + 1))
    totals, places = zip(*(keep_best(bank, size) for bank in banks), strict=True)
    return torch.cat(totals, dim=1), torch.cat(places, dim=1)
