"""What callbacks and runs need of a Lightning module, whose class they may not import."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from PIL import Image
from torch import nn

from tuwen.storage.loading import Pipeline
from tuwen.training.evaluator import Evaluation
from tuwen.training.task import AnyTask, Setup

Checkpoint = dict[str, Any]  # or a callback's part of one, as Lightning's hooks receive it


class TrainedModule(Protocol):
    """`lightning_modules.task_module.TaskModule` implements and explains these."""

    task: AnyTask
    pipeline: Pipeline
    exported: Pipeline | None
    evaluations: dict[str, Evaluation]

    def prepare(self, setup: Setup[object]) -> None: ...

    def compilable_parts(self) -> Iterable[nn.Module]: ...

    def export(self, folder: Path) -> None: ...

    def load_export(self, folder: Path) -> None: ...

    def test_dataloader(self, split: str) -> Iterable[object]: ...

    def facts(self) -> dict[str, object]: ...


class PictureSampler(Protocol):
    def check(self, prompt: str) -> object: ...

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterable[Image.Image]: ...


class PaintingModule(Protocol):
    pipeline: PictureSampler
    shown_prompts: Sequence[str]  # of the validation split
