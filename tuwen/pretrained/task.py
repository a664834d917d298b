"""What the tasks that tune a pretrained vision-language model share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import safetensors.torch

from tuwen.errors import require_fractions
from tuwen.pretrained.storage import Pretrained, load_adapter
from tuwen.storage.model_hub import ADAPTER_WEIGHTS
from tuwen.targets import Settings
from tuwen.training.evaluator import Result
from tuwen.training.task import Data, Task


@dataclass(kw_only=True)
class AdapterTask(Task[Data, Pretrained, Result]):
    search: Settings = field(default_factory=dict)  # replaces the model's own settings
    label_smoothing: float = 0.0
    init_from: str | Path | None = None
    exported: str | Path | None = None  # the model folder, which names the base model on a resume
    prompt: str | None = None  # this and `tiling` replace the model's own, in evaluation
    tiling: bool | None = None

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fractions(label_smoothing=self.label_smoothing)

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: Any) -> Self:
        prompt, tiling = options.pop("prompt", None), options.pop("tiling", None)
        task = super().for_evaluation(scoring, run, **options)
        return replace(task, prompt=prompt, tiling=tiling)

    @property
    def starts_trained(self) -> bool:
        return True

    def with_settings(self, model: Pretrained) -> Pretrained:
        """The model that is about to train, with any settings that are this task's own."""
        return model

    def load_export(self, folder: Path, trained: Pretrained) -> Pretrained:
        """Loads into the trained model, since a second base model may not fit in memory."""
        load_adapter(trained, safetensors.torch.load_file(folder / ADAPTER_WEIGHTS))
        return trained
