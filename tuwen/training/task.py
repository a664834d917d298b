"""A task: all that a run asks of captioning, storytelling, painting, or a task of your own.

It holds a run's settings, keeps no state between calls, and says how the trained model is stored,
evaluated and reported. conf/tasks.yaml gives each its settings.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import torch

from tuwen.data.held_out import held_out
from tuwen.data.training_photos import UNKNOWN, TrainingPhotos
from tuwen.errors import require, require_counts
from tuwen.metrics.configured import SETTINGS, FurtherScores
from tuwen.reports.examples import Example
from tuwen.storage.files import Json
from tuwen.storage.loading import Pipeline, load_model
from tuwen.storage.model_folder import Stored
from tuwen.targets import Settings, make, maker
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator, Result
from tuwen.training.helper_stages import StageTrainer
from tuwen.training.optimization import Optimization, Schedule

Data = TypeVar("Data")
Model = TypeVar("Model", bound=Pipeline)


class Setup(NamedTuple, Generic[Data]):
    data: Data
    device: torch.device
    train_stage: StageTrainer


class Plan(NamedTuple):
    training_set: str  # in words
    monitor: str  # the validation score that chooses the best epoch
    paths: Mapping[str, str] = {}  # settings that the run records as absolute paths


@dataclass(kw_only=True)
class Task(ABC, Generic[Data, Model, Result]):
    seed: int = field(default_factory=lambda: torch.initial_seed() % 2**32)
    optimizer: Settings = field(default_factory=dict)  # Adam, unless `_target_` names another
    scheduler: Settings = field(default_factory=dict)
    scoring: Settings = field(default_factory=dict)
    unsupported: Settings = field(default_factory=dict)  # other tasks' settings, which must be off

    data_type: ClassVar[type]  # what the datamodule must offer
    kind: ClassVar[str | None] = None  # of its models, where a model of transformers could be one
    learns_from_sentences: ClassVar[bool] = False  # those of data.sentences
    reads_descriptions: ClassVar[bool] = False  # those of data.descriptions=people
    accumulates_by_itself: ClassVar[bool] = False  # the module, not the trainer, sums gradients
    evaluation_choices: ClassVar[tuple[str, ...]] = ()  # of conf/, which bring its scoring settings

    def __post_init__(self) -> None:
        require_counts(0, seed=self.seed)
        for name, value in self.unsupported.items():
            require(not value, f"{name} does not apply to {type(self).__name__}.")
        self.extra_scores = FurtherScores(
            **{k: v for k, v in self.scoring.items() if k in SETTINGS}
        )
        self.standard_scoring = {k: v for k, v in self.scoring.items() if k not in SETTINGS}
        self.scoring_tokenizer: str = self.scoring.get("tokenizer", "auto")

    @property
    def starts_trained(self) -> bool:
        """If so, a run keeps its starting model until an epoch beats it."""
        return False

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: object) -> Self:
        """For `tuwen evaluate`. `run` has the settings of the model's run, by dotted name."""
        flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
        return cls(scoring=scoring, unsupported=flags)

    @staticmethod
    def is_lower_better(monitor: str) -> bool:
        return monitor == "val/loss"

    def has_unused_parameters(self) -> bool:
        """Whether some step leaves a parameter without a gradient, which DDP must be told."""
        return False

    @abstractmethod
    def plan(self, data: Data, monitor: str) -> Plan:
        """Reads the data, and runs no stage."""

    def parts(self, setup: Setup[Data], network: Settings) -> Settings:
        """For a module with no `build` of its own: the arguments of its `assemble`."""
        return network

    @abstractmethod
    def store(self, model: Model) -> Stored: ...

    @abstractmethod
    def evaluator(
        self, model: Model, data: Data, split: str, device: torch.device
    ) -> Evaluator[Any, Result]: ...

    def require_data(self, data: object) -> None:
        require(
            isinstance(data, self.data_type),
            f"data={getattr(data, 'name', data)} does not suit {type(self).__name__}.",
        )
        require(
            self.reads_descriptions or getattr(data, "descriptions", None) != "people",
            "data.descriptions=people is for experiment=story_lora.",
        )

    def optimization(self) -> Optimization:
        optimizer = maker("optimizer", self.optimizer, torch.optim.Adam)
        return Optimization(optimizer, make("scheduler", self.scheduler, Schedule))

    def full_evaluator(
        self,
        model: Model,
        data: Data,
        split: str,
        device: torch.device,
        trained_on: TrainingPhotos = UNKNOWN,
    ) -> Evaluator[Any, Result]:
        """Leaves out the photos that the model trained on, and adds `scoring.scores`."""
        self.require_data(data)
        standard = self.evaluator(model.to(device), held_out(data, trained_on), split, device)

        def score(outputs: Mapping[int, object]) -> Result:
            evaluation = standard.score(outputs)
            self.extra_scores.add_to(evaluation.scores, evaluation.samples)
            return evaluation

        batch_size = getattr(data, "eval_batch_size", standard.batch_size)
        return replace(standard, score=score, batch_size=batch_size)

    def load_export(self, folder: Path, trained: Model) -> Model:
        return load_model(folder, "cpu", allow_custom_code=True)  # it has just trained

    def describe_start(self, model: Model, setup: Setup[Data]) -> dict[str, object]:
        """What metrics.json says of the model that the run began from, if it began from one."""
        return {}

    def facts(self, model: Model, evaluations: Mapping[str, Result]) -> dict[str, object]:
        """What metrics.json records beside the scores."""
        return {}

    def write_report(
        self, folder: Path, title: str, model: Model, evaluation: Result, metrics: Json
    ) -> None:
        """report.html, if the task has one."""

    def model_card(self, name: str, model: Model, metrics: Json) -> str | None:
        return None

    def workloads(self, model: Model, evaluation: Result) -> Iterator[Work]:
        """Ways to make one output each. The first few give the FLOPs and seconds of costs.json."""
        return iter([])

    def examples(self, model: Model, evaluation: Result) -> list[Example]:
        return []


AnyTask = Task[Any, Any, Any]
