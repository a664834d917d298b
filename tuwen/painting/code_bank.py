"""The photo codes that a painter draws from, and how a prompt gets one of them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.painting.batches import PictureDataset
from tuwen.painting.codes import shuffled, with_codes

MOST_PHOTOS = 8192
FEWEST_TYPICAL = 500  # with fewer, a prompt would have too few photos to choose from
NEIGHBOURS = 0.06  # the share of a bank's photos that may lend a prompt their code
RIDGE = 0.1  # as a share of the sentences' sum of squares, in each dimension
CHOOSING_NOISE = 2  # the numbers after a code's own, which choose the photo and its side


@dataclass
class CodeBank:
    """The codes of training photos, in a random order."""

    codes: Tensor  # [photos, sides, size]
    sentences: Tensor  # [photos, sentence size]: the direction of each photo's mean caption

    def __post_init__(self) -> None:
        """Ridge regression tells how a code changes with its photo's captions."""
        centred, (count, size) = self.sentences - self.sentences.mean(0), self.sentences.shape
        gram = centred.T @ centred + RIDGE * count / size * torch.eye(size).to(centred)
        self.slope = torch.linalg.solve(gram, centred.T @ self.codes.mean(1))

    @classmethod
    def of(cls, training: PictureDataset, typical_share: float = 1.0) -> "CodeBank | None":
        if training.codes is None or training.typicality is None:
            return None
        order = shuffled(len(training))[:MOST_PHOTOS]
        captions = (training.sentences[training.starts[n] : training.starts[n + 1]] for n in order)
        sentences = F.normalize(torch.stack([each.float().mean(0) for each in captions]))
        kept = most_typical(training.typicality[order], sentences, typical_share)
        return cls(training.codes[order][kept], sentences[kept])

    def steer(self, sentences: Tensor, noise: Tensor) -> Tensor:
        """Each noise, near the code of a photo whose captions resemble its sentence.

        The code is shifted by what the sentence says and those captions do not.
        """
        count, sides, size = self.codes.shape
        directions = F.normalize(sentences)
        cosines = directions @ self.sentences.T
        nearest = cosines.topk(math.ceil(NEIGHBOURS * count)).indices
        quantiles = ((noise[:, size : size + CHOOSING_NOISE] / math.sqrt(2)).erf() + 1) / 2
        # The first of them after a random place in the bank. That is not uniform for one sentence,
        # but a random rank would give another photo whenever rounding swapped two cosines.
        place = (quantiles[:, :1] * count).long()
        photos = (place + ((nearest + count - place) % count).amin(1, keepdim=True)) % count
        side = (quantiles[:, 1] * sides).long().clamp(max=sides - 1)
        shift = (directions - self.sentences[photos[:, 0]]) @ self.slope
        return with_codes(noise, self.codes[photos[:, 0], side] + shift)


def most_typical(typicality: Tensor, sentences: Tensor, share: float) -> Tensor:
    """The rows of that share of the photos, in their order.

    Each competes only with photos whose captions resemble its own, so that rare subjects stay.
    """
    count = len(typicality)
    nearest = (sentences @ sentences.T).topk(math.ceil(NEIGHBOURS * count)).indices
    beaten = (typicality[nearest] < typicality[:, None]).sum(1)
    kept = max(FEWEST_TYPICAL, round(share * count))
    return beaten.argsort(descending=True, stable=True)[:kept].sort().values
