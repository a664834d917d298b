"""A trained storyteller on a split of photo sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuwen.console import progress
from tuwen.data.stories import PhotoSequence
from tuwen.errors import require
from tuwen.files import json_line, write_json, write_text
from tuwen.knowledge.scene import Scene
from tuwen.metrics.captions import Scores
from tuwen.metrics.stories import score_stories
from tuwen.pipelines.storyteller import Story, Storyteller, expanded, see_sequences

BATCH_SIZE = 32


@dataclass(frozen=True)
class StoryEvaluation:
    sequences: Sequence[PhotoSequence]
    stories: list[Story]
    scores: Scores

    def samples(self) -> Iterator[str]:
        for sequence, story in zip(self.sequences, self.stories, strict=True):
            yield f"{story.text}\n    (reference: {sequence.references[0]})"

    def write_predictions(self, folder: Path) -> None:
        lines = [
            json_line(story.to_json(sequence.id, (photo.path for photo in sequence.photos))) + "\n"
            for sequence, story in zip(self.sequences, self.stories, strict=True)
        ]
        write_text(folder / "predictions.jsonl", "".join(lines))
        write_json(folder / "references.json", {s.id: s.references for s in self.sequences})


def evaluate_stories(
    teller: Storyteller,
    sequences: Sequence[PhotoSequence],
    protocol: dict[str, Any],
    tokenizer: str = "auto",
    meteor: bool = True,
    swap_concepts: bool = False,
) -> StoryEvaluation:
    """`swap_concepts` is a control: a model that reads its concepts does worse with another's."""
    seen, vectors = see_sequences(sequences, teller.perception, teller.knowledge)
    if swap_concepts:
        require(teller.perception.sources.concepts != "none", "This model has no concepts to swap.")
        seen = [expanded(scenes, teller.knowledge) for scenes in _swapped(sequences, seen)]
    starts, stories = range(0, len(seen), BATCH_SIZE), []
    for start in progress(starts, "stories", len(starts), unit="batch"):
        stories += teller.narrate(seen[start : start + BATCH_SIZE], vectors)
    scores = score_stories(
        {sequence.id: sequence.references for sequence in sequences},
        {sequence.id: story.text for sequence, story in zip(sequences, stories, strict=True)},
        {sequence.id: sequence.album for sequence in sequences},
        tokenizer,
        meteor,
    )
    scores.protocol.update(protocol, **_sources(teller, swap_concepts))
    return StoryEvaluation(sequences, stories, scores)


def _sources(teller: Storyteller, swap_concepts: bool) -> dict[str, str]:
    sources, knowledge = teller.perception.sources, teller.knowledge
    return {
        "visual": sources.visual,
        "relations": sources.relations if sources.visual == "graph" else "none",
        "concepts": sources.concepts + (" (another album's)" if swap_concepts else ""),
        "knowledge": f"{len(knowledge.triples)} triples" if knowledge else "none",
    }


def _swapped(
    sequences: Sequence[PhotoSequence], seen: Sequence[Sequence[Scene]]
) -> list[list[Scene]]:
    """Each sequence takes the concepts of one that is far from it when they are sorted by album."""
    order = sorted(range(len(sequences)), key=lambda n: (sequences[n].album, sequences[n].id))
    require(len({s.album for s in sequences}) > 1, "Swapping concepts needs two albums.")
    swapped = {}
    for rank, own in enumerate(order):
        others = (order[(rank + len(order) // 2 + step) % len(order)] for step in range(len(order)))
        donor = seen[next(n for n in others if sequences[n].album != sequences[own].album)]
        swapped[own] = [
            replace(s, concepts=donor[n % len(donor)].concepts) for n, s in enumerate(seen[own])
        ]
    return [swapped[n] for n in range(len(sequences))]
