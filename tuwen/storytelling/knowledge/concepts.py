"""Concepts: the training stories' words that SigLIP sees in a photo, or its descriptions' words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from tuwen.errors import require
from tuwen.text.chinese import language_of
from tuwen.text.content_words import nouns_and_verbs, singular_nouns_and_verbs
from tuwen.vision.backbone import Backbone

PROMPT = "this is a photo of {}."
# Auxiliaries, and the placeholders that VIST has for names: nothing that a photo could show.
NOT_VISIBLE = (
    "be am is are was were been being have has had having do does did done get got 's re ve ll "
    "male female location organization"
)
OF_ANY_PHOTO = "picture photo photograph image"  # as in "a picture of a dog"


@dataclass(frozen=True)
class ConceptTagger:
    """Keeps the words' embeddings, so that tagging a photo needs only the image network."""

    backbone: Backbone
    words: list[str]
    embeddings: Tensor  # [words, size], of unit length

    def concepts(self, vector: Tensor, count: int) -> list[str]:
        best = (self.embeddings @ vector).topk(min(count, len(self.words))).indices
        return [self.words[number] for number in best.tolist()]


def concept_words(sentences: Sequence[str], min_count: int, max_words: int) -> list[str]:
    hidden = set(NOT_VISIBLE.split())
    counts = Counter(
        w for words in nouns_and_verbs(sentences, "en") for w in words if w not in hidden
    )
    words = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))
    require(words, f"No noun or verb occurs {min_count} times. Lower concepts.min_count.")
    return words[:max_words]


def described_concepts(photos: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each photo's nouns and verbs, by how many of its descriptions have them, then in order.

    Nouns are singular, as they are in a knowledge graph.
    """
    texts = [text for descriptions in photos for text in descriptions]
    hidden = {*NOT_VISIBLE.split(), *OF_ANY_PHOTO.split()}
    tagged = iter(singular_nouns_and_verbs(texts, language_of(texts)))
    counts = (
        Counter(word for _ in descriptions for word in dict.fromkeys(next(tagged)))
        for descriptions in photos
    )
    return [[word for word, _ in own.most_common() if word not in hidden] for own in counts]
