"""Prompts in any language for a painter of English: a linear map from a multilingual encoder.

The encoder puts a sentence and its translations together (Reimers and Gurevych 2020), so a map
that is fitted on English captions alone serves them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import regex
import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.console import progress
from tuwen.painting.networks.text_encoders import PretrainedTextEncoder

CAPTIONS, TOPICS, RIDGE, MAX_TOKENS, BATCH_SIZE = 4000, 64, 0.1, 126, 64
MARGIN = 0.95  # a prompt may have this share of the cosine that the most unusual captions have


@dataclass
class PromptMap:
    name: str  # of the encoder
    weight: Tensor  # [encoder's size + 1, sentence size]; the last row is the bias
    topics: Tensor  # [topics, encoder's size]: unit centres of the captions' clusters
    least_cosine: Tensor  # to the nearest of those, for a prompt on the captions' subject

    @classmethod
    def fitted(cls, name: str, captions: Sequence[str], sentences: Tensor) -> "PromptMap":
        """By ridge regression, from some of the captions to the painter's own `sentences`."""
        from scipy.cluster.vq import kmeans2  # which drawing does not need

        rows = range(0, len(captions), -(-len(captions) // CAPTIONS))
        encoder, texts = PretrainedTextEncoder(name, MAX_TOKENS), [captions[row] for row in rows]
        starts = progress(range(0, len(texts), BATCH_SIZE), name, None, unit="batch")
        vectors = torch.cat([_encode(encoder, texts[n : n + BATCH_SIZE]) for n in starts])
        inputs, targets = F.pad(vectors, (0, 1), value=1).double(), sentences[list(rows)].double()
        penalty = RIDGE * F.pad(torch.ones(vectors.shape[1]), (0, 1)).diag()
        weight = torch.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)
        count = min(TOPICS, len(set(texts)))
        centres, _ = kmeans2(vectors.numpy(), count, minit="++", rng=0)
        topics = F.normalize(torch.from_numpy(centres))
        return cls(
            name, weight.float(), topics, MARGIN * (vectors @ topics.T).amax(1).quantile(0.02)
        )

    @cached_property
    def encoder(self) -> PretrainedTextEncoder:
        """Downloaded for the first prompt that needs it."""
        return PretrainedTextEncoder(self.name, MAX_TOKENS)

    def sentence(self, prompt: str) -> Tensor:
        return F.pad(_encode(self.encoder, [prompt]), (0, 1), value=1) @ self.weight

    def is_on_topic(self, prompt: str) -> bool:
        return bool((_encode(self.encoder, [prompt]) @ self.topics.T).max() >= self.least_cosine)


def is_foreign(words: Sequence[tuple[str, bool]]) -> bool:
    """Whether a word has another script, or most are unknown and one of those is not English."""
    unknown = [word for word, is_known in words if not is_known]
    if regex.search(r"(?V1)[\p{L}--\p{Latin}]", "".join(unknown)):
        return True
    if 2 * len(unknown) <= len(words):
        return False
    from textblob.en import spelling  # slow to import

    # Its counts come from books, which quote a little French and German.
    return any(not word.isdigit() and spelling.get(word, 0) < 10 for word in unknown)


@torch.no_grad()
def _encode(encoder: PretrainedTextEncoder, texts: Sequence[str]) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return F.normalize(encoder.encode(texts))
