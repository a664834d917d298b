"""Concepts for training stories that have no photos: what the tagger might say of each sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.errors import require, require_fractions
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.knowledge.concepts import ConceptTagger
from tuwen.storytelling.scene import NO_PHOTO, Scene
from tuwen.text.content_words import nouns_and_verbs

Mentions = Sequence[Sequence[int]]  # for each sentence of a story, its words' rows in the tagger


@dataclass(frozen=True)
class ConceptNoise:
    """conf/model/visual_story.yaml explains the settings."""

    drop: float = 0.3
    add: float = 0.1
    jitter: float = 1.0

    def __post_init__(self) -> None:
        require_fractions(drop=self.drop, add=self.add)
        require(self.jitter >= 0, "concepts.noise.jitter cannot be negative.")


@dataclass
class TextConcepts:
    """A sentence stands in for its photo, as a noisy sum of its words' embeddings.

    The words nearest to it come in clusters of near misses, as those nearest to a photo do.
    """

    tagger: ConceptTagger
    knowledge: KnowledgeGraph | None
    per_photo: int
    noise: ConceptNoise

    @cached_property
    def _directions(self) -> Tensor:
        """Centred, since all the words' embeddings share their prompt."""
        embeddings = self.tagger.embeddings.float().cpu()
        return F.normalize(embeddings - embeddings.mean(0))

    def mentions(self, stories: Sequence[Sequence[str]]) -> list[Mentions]:
        rows = {word: row for row, word in enumerate(self.tagger.words)}
        tagged = iter(nouns_and_verbs([text for story in stories for text in story], "en"))
        return [
            [sorted({rows[word] for word in next(tagged) if word in rows}) for _ in story]
            for story in stories
        ]

    def scenes(self, mentions: Mentions) -> list[Scene]:
        """Sampled anew at each call, from torch's global generator."""
        mentioned = torch.zeros(len(mentions), len(self.tagger.words), dtype=torch.bool)
        for place, rows in enumerate(mentions):
            mentioned[place, list(rows)] = True
        in_story, chance = mentioned.any(0), torch.rand(mentioned.shape)
        shown = torch.where(
            mentioned, chance >= self.noise.drop, in_story & (chance < self.noise.add)
        )
        shown[~shown.any(1)] = in_story  # "it was great": its photo still shows the occasion
        signal = F.normalize(shown.float() @ self._directions)  # [photos, size]
        # A random mix of the words, so that the noise lies in the span of their embeddings.
        jitter = F.normalize(torch.randn(mentioned.shape) @ self._directions)
        similarity = (signal + self.noise.jitter * jitter) @ self._directions.T
        best = similarity.topk(min(self.per_photo, mentioned.shape[1])).indices.tolist()
        concepts = [[self.tagger.words[row] for row in rows] for rows in best]
        expansions = self.knowledge.expand(concepts) if self.knowledge else [[] for _ in concepts]
        pairs = zip(concepts, expansions, strict=True)
        return [Scene(NO_PHOTO, concepts=own, expansions=added) for own, added in pairs]
