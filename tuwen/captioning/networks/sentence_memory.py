"""A memory of training sentences, through which a decoder that learned from text reads a photo.

SigLIP puts a photo near its captions, but not among them. So the decoder reads the vectors of the
nearest sentences, as in DeCap (Li et al. 2023) and Knight (Wang et al. 2023). In training, a noisy
sentence stands in for the photo (CapDec, Nukrai et al. 2022), and never retrieves itself.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.errors import require, require_counts
from tuwen.vision.features import Features, FeatureShape

LEVELS = 127  # of a code's int8


class Queries(NamedTuple):
    """A batch of photos and of sentences that have none."""

    vectors: Tensor  # [examples, vector_size]: the backbone's, and zeros for a sentence
    has_photo: Tensor  # [examples]
    own_keys: Tensor  # [examples, captions]: what each may not retrieve, padded with 0


def sentence_keys(sentences: Sequence[str]) -> Tensor:
    digests = (sha256(text.encode(errors="replace")).digest()[:8] for text in sentences)
    return torch.tensor([int.from_bytes(each, signed=True) for each in digests], dtype=torch.long)


class SentenceMemory(nn.Module):
    """conf/config.yaml explains the settings. It holds vectors of the sentences, not their text."""

    keys: Tensor  # [sentences]
    codes: Tensor  # [sentences, size], in int8: unit vectors in the principal components
    steps: Tensor  # [size]: what one level of a code stands for
    components: Tensor  # [vector_size, size]
    text_mean: Tensor  # [vector_size], as is the next
    photo_mean: Tensor

    def __init__(
        self,
        vector_size: int,
        sentences: int = 0,
        size: int = 256,
        neighbours: int = 12,
        noise: float = 2.0,
    ) -> None:
        super().__init__()
        require_counts(size=size, neighbours=neighbours)
        require(noise >= 0, "sentence_memory.noise cannot be negative.")
        self.size, self.neighbours, self.noise = min(size, vector_size), neighbours, noise
        self.shape = FeatureShape(self.size, neighbours, self.size)
        self.register_buffer("keys", torch.zeros(sentences, dtype=torch.long))
        self.register_buffer("codes", torch.zeros(sentences, self.size, dtype=torch.int8))
        self.register_buffer("steps", torch.ones(self.size))
        self.register_buffer("components", torch.zeros(vector_size, self.size))
        self.register_buffer("text_mean", torch.zeros(vector_size))
        self.register_buffer("photo_mean", torch.zeros(vector_size))

    @property
    def settings(self) -> dict[str, float]:
        sizes = {"sentences": len(self.keys), "size": self.size, "neighbours": self.neighbours}
        return {**sizes, "noise": self.noise}

    def fit(self, sentences: Tensor, photos: Tensor) -> None:
        """Finds the components and both means, from the vectors of an empty memory's first data."""
        self.text_mean, self.photo_mean = sentences.mean(0), F.normalize(photos).mean(0)
        centred = (sentences - self.text_mean).double()
        self.components = torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, : self.size].float()
        largest = self._project(sentences, self.text_mean).abs().amax(0)
        self.steps = largest.clamp(min=1e-2) / LEVELS

    def add(self, keys: Tensor, sentences: Tensor) -> None:
        codes = self._project(sentences.to(self.steps), self.text_mean) / self.steps
        self.codes = torch.cat([self.codes, codes.round().clamp(-LEVELS, LEVELS).to(torch.int8)])
        self.keys = torch.cat([self.keys, keys.to(self.keys)])

    def of_photos(self, features: Features) -> Features:
        vectors = features.vector
        no_keys = self.keys.new_zeros(len(vectors), 0)
        return self(Queries(vectors, vectors.new_ones(len(vectors), dtype=torch.bool), no_keys))

    @torch.no_grad()
    def forward(self, queries: Queries) -> Features:
        """The nearest sentences in place of regions, and their mean in place of the whole photo."""
        vectors, has_photo, own_keys = queries
        with torch.autocast(self.codes.device.type, enabled=False):
            codes = self.codes * self.steps
            is_own = (own_keys[:, :, None] == self.keys).any(1)  # [examples, sentences]
            of_text = F.normalize(is_own.float() @ codes)
            if self.training:
                of_text = of_text + self.noise * torch.randn_like(of_text) / self.size**0.5
            of_photos = self._project(F.normalize(vectors.float()), self.photo_mean)
            cosines = torch.where(has_photo[:, None], of_photos, of_text) @ codes.T
            nearest = cosines.masked_fill(is_own, -torch.inf).topk(self.neighbours).indices
            found = codes[nearest]  # [examples, neighbours, size]
            return Features(self.size**0.5 * F.normalize(found.mean(1)), self.size**0.5 * found)

    def _project(self, vectors: Tensor, mean: Tensor) -> Tensor:
        return F.normalize((vectors - mean) @ self.components)
