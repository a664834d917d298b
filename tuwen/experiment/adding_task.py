"""The parts of a run that are particular to the adding problem."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer, seed_everything

from tuwen.console import note
from tuwen.errors import require, require_choice
from tuwen.experiment.building import build, factory
from tuwen.experiment.run_folder import METRICS
from tuwen.experiment.task import Task
from tuwen.files import write_json
from tuwen.metrics.captions import Scores
from tuwen.pipelines.evaluation import metrics_of
from tuwen.pipelines.model_folder import WEIGHTS
from tuwen.training.optimization import Optimization


class AddingTask(Task):
    def __init__(self, config: DictConfig, data: Any) -> None:
        require(config.data.name == "adding", "The adding problem runs on data=adding alone.")
        require(not config.data.root, "The adding problem is generated, so it has no data.root.")
        require(not config.init_from, "init_from is for captioners.")
        require_choice("monitor", config.monitor, ["val/mse"])
        self.config, self.data = config, data
        self.training_set = f"{data.counts['train']:,} sequences of {data.length}"

    def prepare(self, device: torch.device) -> Any:
        config = self.config
        seed_everything(config.seed, verbose=False)
        schedule = build("scheduler", config.scheduler)
        optimization = Optimization(factory("optimizer", config.optimizer), schedule)
        self.module = build(
            "model", config.model, optimization=optimization, length=self.data.length
        )
        self.module.build_optimizer()  # refuses a wrong setting
        return self.module

    def conclude(
        self, trainer: Trainer, facts: dict[str, Any], resumed_at: list[int]
    ) -> dict[str, Any]:
        folder, adder = Path(self.config.run_dir), self.module.adder.cpu()
        safetensors.torch.load_model(adder, folder / "model" / WEIGHTS)
        scores = {}
        for split in ("val", "test"):
            with torch.inference_mode():
                errors = torch.cat([adder(x) - sums for x, sums in self.data.held_out(split)])
            mse = errors.square().mean().item()
            scores[split] = Scores({"mse": mse}, self.data.protocol(split), {}, [], [])
            note(f"{split}: MSE {mse:.4g}, where always answering 1 gives 0.167")
        metrics = metrics_of(scores, model=facts, resumed_at=resumed_at)
        write_json(folder / METRICS, metrics)
        return metrics
