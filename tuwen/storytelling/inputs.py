"""Scenes as tensors: every photo's regions and concepts, joined into one input for each story."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tuwen.storage.stages import fingerprint
from tuwen.storytelling.networks.bart import BOS, EOS, StoryTokens
from tuwen.storytelling.networks.story import BLANK, CONCEPT, EXPANSION, MARK, VISUAL, StoryInputs
from tuwen.storytelling.scene import NO_PHOTO, Scene
from tuwen.vision.vectors import Vectors


@dataclass(frozen=True)
class InputBuilder:
    """Predicates and concept words are numbered from 1; 0 is one that training never saw."""

    tokens: StoryTokens
    visual: str
    predicates: list[str]
    concept_words: list[str] | None  # None: concepts are spelt in BART's tokens

    @cached_property
    def _concept_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.concept_words or [], start=1)}

    def __call__(self, stories: Sequence[Sequence[Scene]], vectors: Vectors) -> StoryInputs:
        predicate_numbers = {name: number for number, name in enumerate(self.predicates, start=1)}
        rows, marks = [], []
        keys: list[str] = []
        relations: list[tuple[int, int, int]] = []
        pieces: list[list[int]] = []
        for scenes in stories:
            row = [(MARK, 0)]
            for place, scene in enumerate(scenes):
                whole = [] if scene.key == NO_PHOTO else [scene.key]
                visible = {"graph": scene.region_keys, "global": whole}.get(self.visual, [])
                for subject, predicate, thing in scene.relations if self.visual == "graph" else ():
                    number = predicate_numbers.get(predicate, 0)
                    relations.append((len(keys) + subject, len(keys) + thing, number))
                keys += visible
                pieces += map(self._concept_tokens, [*scene.concepts, *scene.expansions])
                kinds = [VISUAL] * len(visible) + [CONCEPT] * len(scene.concepts)
                row += [(k, place) for k in [*kinds, *[EXPANSION] * len(scene.expansions), MARK]]
            rows.append(torch.tensor([*row, (MARK, len(scenes) - 1)]))
            marks += [BOS, *[self.tokens.separator] * len(scenes), EOS]

        padded = pad_sequence(rows, batch_first=True, padding_value=BLANK)
        triples = _long_tensor(relations).view(-1, 3).T
        return StoryInputs(
            kinds=padded[..., 0],
            places=padded[..., 1],
            marks=_long_tensor(marks),
            vectors=vectors(keys),
            edges=triples[:2],
            predicates=triples[2],
            concept_pieces=_long_tensor([piece for concept in pieces for piece in concept]),
            concept_starts=_long_tensor([0, *accumulate(map(len, pieces))][:-1]),
            seeds=_long_tensor([_seed(scenes) for scenes in stories]),
        )

    def unseen(self, scenes: Sequence[Scene]) -> list[str]:
        """The predicates and concepts that have no embedding."""
        names = {r.predicate for scene in scenes for r in scene.relations} - set(self.predicates)
        if self.concept_words is not None:
            names |= {c for scene in scenes for c in scene.concepts} - set(self.concept_words)
        return sorted(names)

    def _concept_tokens(self, concept: str) -> list[int]:
        if self.concept_words is None:
            return self.tokens.encode(f" {concept}")
        return [self._concept_numbers.get(concept, 0)]


def _seed(scenes: Sequence[Scene]) -> int:
    shown = [[scene.concepts, [region.label for region in scene.regions]] for scene in scenes]
    has_content = any(concepts or labels for concepts, labels in shown)
    return int(fingerprint(shown if has_content else [scene.key for scene in scenes])[:15], 16)


def _long_tensor(numbers: Sequence[object]) -> Tensor:
    return torch.tensor(numbers, dtype=torch.long)
