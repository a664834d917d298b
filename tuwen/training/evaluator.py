"""Evaluating a model on a split, in batches that any process can take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tuwen.console import progress
from tuwen.metrics.samples import Sample
from tuwen.metrics.scores import Scores

BATCH_SIZE = 32


@dataclass(frozen=True)
class Evaluation:
    """The scores of a split. A subclass adds the outputs of its task."""

    scores: Scores

    def samples(self) -> Iterator[Sample]:
        """What `scoring.scores` are given."""
        return iter([])

    def write_predictions(self, folder: Path) -> None:
        """predictions.jsonl, if the task has any."""


Output = TypeVar("Output")
Result = TypeVar("Result", bound=Evaluation)


@dataclass(frozen=True)
class Evaluator(Generic[Output, Result]):
    size: int  # of the split, in rows
    generate: Callable[[Sequence[int]], Sequence[Output]]  # what scoring needs of these rows
    predict: Callable[[Sequence[int]], Sequence[Mapping[str, object]]]  # for `trainer.predict`
    score: Callable[[Mapping[int, Output]], Result]  # from the outputs by row, in order
    batch_size: int = BATCH_SIZE

    def batches(self) -> list[range]:
        return batches_of(self.size, self.batch_size)

    def run(self) -> Result:
        """Generates and scores every row, without distributing the work."""
        batches = self.batches()
        shown = progress(batches, "Evaluating", len(batches), unit="batch")
        return self.score(dict(enumerate(each for rows in shown for each in self.generate(rows))))


def batches_of(size: int, batch_size: int = BATCH_SIZE) -> list[range]:
    return [range(size)[start : start + batch_size] for start in range(0, size, batch_size)]
