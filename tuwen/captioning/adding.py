"""Deep-NIC's test of a cell's memory, section 3.1, as a task. See docs/deep_nic.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol, Self, runtime_checkable

import safetensors.torch
import torch
from torch import Tensor

from tuwen.captioning.networks.adding import Adder
from tuwen.errors import require_choice
from tuwen.metrics.scores import Scores
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import WEIGHTS, Stored
from tuwen.targets import Settings
from tuwen.training.evaluator import Evaluation, Evaluator
from tuwen.training.task import Plan, Task


@runtime_checkable
class AddingData(Protocol):
    length: int
    counts: dict[str, int]

    def problems(self, split: str) -> tuple[Tensor, Tensor]: ...

    def protocol(self, split: str) -> dict[str, Any]: ...


@dataclass
class AddingModel:
    adder: Adder
    settings: Settings

    def to(self, device: torch.device) -> Self:
        self.adder.to(device)
        return self


class AddingTask(Task[AddingData, AddingModel, Evaluation]):
    data_type = AddingData

    @staticmethod
    def is_lower_better(monitor: str) -> bool:
        return True

    def plan(self, data: AddingData, monitor: str) -> Plan:
        require_choice("monitor", monitor, ["val/mse"])
        return Plan(f"{data.counts['train']:,} sequences of {data.length}", monitor)

    def store(self, model: AddingModel) -> Stored:
        description = {"loader": f"{__name__}.LOADER", "network": model.settings}
        return Stored("adder", description, model.adder.state_dict(), {})

    def load_export(self, folder: Path, trained: AddingModel) -> AddingModel:
        """A folder of format 1 has only the weights."""
        weights = safetensors.torch.load_file(folder / WEIGHTS)
        return _build({"network": trained.settings}, weights)

    def evaluator(
        self, model: AddingModel, data: AddingData, split: str, device: torch.device
    ) -> Evaluator[float, Evaluation]:
        sequences, sums = data.problems(split)

        @torch.no_grad()
        def add(rows: Sequence[int]) -> list[float]:
            return model.adder(sequences[list(rows)].to(device)).tolist()

        def score(answers: Mapping[int, float]) -> Evaluation:
            mse = fmean((answer - sums[row].item()) ** 2 for row, answer in answers.items())
            chance = {"chance": {"mse": (sums - 1).square().mean().item()}}  # always answering 1
            return Evaluation(Scores({"mse": mse}, data.protocol(split), baselines=chance))

        return Evaluator(len(sums), add, lambda rows: [{"sum": s} for s in add(rows)], score)


def _build(description: dict[str, Any], weights: dict[str, Tensor], *_: object) -> AddingModel:
    adder = Adder(**description["network"]).eval()
    adder.load_state_dict(weights)
    return AddingModel(adder, description["network"])


LOADER = Loader("adder", "tuwen table", f"{__name__}.AddingTask", _build)
