"""R-precision: how often a picture is nearer to its own text than to 99 that do not fit it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

CANDIDATES = 100


def r_precision(
    pictures: Tensor, texts: Tensor, groups: Tensor, wordings: Sequence[str]
) -> tuple[float, int]:
    """In percent, and the number of candidates, which is lower in a small set.

    Distractors come from other groups and have a different text. They are not sampled: the result
    is the exact mean over every choice of them.
    """
    numbers: dict[str, int] = {}
    wording = torch.tensor([numbers.setdefault(text, len(numbers)) for text in wordings])
    texts, tallies = F.normalize(texts.float()), []
    for row, picture in enumerate(pictures.float()):
        similarity = texts @ picture
        distractors = similarity[(groups != groups[row]) & (wording != wording[row])]
        tallies.append((int((distractors < similarity[row]).sum()), len(distractors)))
    drawn = min(CANDIDATES - 1, *(total for _, total in tallies))
    wins = [math.comb(beaten, drawn) / math.comb(total, drawn) for beaten, total in tallies]
    return round(100 * sum(wins) / len(wins), 4), drawn + 1
