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

    Rivals come from other groups and are worded otherwise. They are not drawn: the figure is the
    exact mean over every choice of them.
    """
    numbers: dict[str, int] = {}
    wording = torch.tensor([numbers.setdefault(text, len(numbers)) for text in wordings])
    texts, tallies = F.normalize(texts.float()), []
    for row, picture in enumerate(pictures.float()):
        likeness = texts @ picture
        rivals = likeness[(groups != groups[row]) & (wording != wording[row])]
        tallies.append((int((rivals < likeness[row]).sum()), len(rivals)))
    drawn = min(CANDIDATES - 1, *(rivals for _, rivals in tallies))
    wins = [math.comb(beaten, drawn) / math.comb(rivals, drawn) for beaten, rivals in tallies]
    return round(100 * sum(wins) / len(wins), 4), drawn + 1
