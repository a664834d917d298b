"""A storyteller on a split of photo sequences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tuwen.console import note
from tuwen.data.stories import PhotoSequence
from tuwen.metrics.samples import Sample, StoryDetails
from tuwen.metrics.stories import score_stories
from tuwen.storage.files import write_json, write_json_lines
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluation, Evaluator


@dataclass(frozen=True)
class StoryEvaluation(Evaluation):
    sequences: Sequence[PhotoSequence]
    stories: list[Story]
    teller: Storyteller  # with any files of concepts and scene graphs that it read

    @property
    def cut(self) -> int:
        """In sentences."""
        return sum(len(story.cut) for story in self.stories)

    def samples(self) -> Iterator[Sample]:
        concept_model = self.teller.concept_model()
        for sequence, story in zip(self.sequences, self.stories, strict=True):
            paths = [photo.path for photo in sequence.photos]
            models = concept_model, story.ranking_model
            details = StoryDetails(sequence.album, story.sentences, sequence.stories, *models)
            yield Sample(sequence.id, story.text, sequence.references, paths, story=details)

    def write_predictions(self, folder: Path) -> None:
        write_json_lines(
            folder / "predictions.jsonl", map(_prediction, self.sequences, self.stories)
        )
        write_json(folder / "references.json", {s.id: s.references for s in self.sequences})


def story_evaluator(
    teller: Storyteller,
    sequences: Sequence[PhotoSequence],
    protocol: Mapping[str, object],
    tokenizer: str = "auto",
    meteor: bool = True,
) -> Evaluator[Story, StoryEvaluation]:
    def predict(rows: Sequence[int]) -> list[dict[str, object]]:
        return list(map(_prediction, (sequences[n] for n in rows), generate(rows)))

    def score(stories: Mapping[int, Story]) -> StoryEvaluation:
        scored = [sequences[row] for row in stories]
        references, albums = {s.id: s.references for s in scored}, {s.id: s.album for s in scored}
        candidates = {sequences[row].id: story.text for row, story in stories.items()}
        further = {s.album: s.album_references for s in scored}
        scores = score_stories(references, candidates, albums, tokenizer, meteor, further)
        scores.protocol.update(protocol, **teller.summary())
        found = StoryEvaluation(scores, scored, [*stories.values()], teller)
        if found.cut:
            note(
                f"{found.cut:,} sentences were cut before their end, under "
                f"search.max_length={teller.search.max_length}, and are marked so."
            )
        return found

    generate = teller.for_sequences(sequences)
    return Evaluator(len(sequences), generate, predict, score)


def story_workloads(evaluation: StoryEvaluation) -> Iterator[Work]:
    albums = ([photo.path for photo in each.photos] for each in evaluation.sequences)
    return (Work(partial(evaluation.teller.story, paths), len(paths)) for paths in albums)


def _prediction(sequence: PhotoSequence, story: Story) -> dict[str, object]:
    return story.to_json(sequence.id, (photo.path for photo in sequence.photos))
