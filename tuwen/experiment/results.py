"""A finished run's scores and pages."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer

from tuwen.console import note
from tuwen.errors import first_line
from tuwen.experiment.loggers import log_outputs
from tuwen.experiment.provenance import describe_device
from tuwen.experiment.run_folder import METRICS
from tuwen.metrics.scores import Scores
from tuwen.metrics.titles import GROUNDED_TITLES, SCORE_TITLES, TITLES
from tuwen.reports.tables.runs import COSTS
from tuwen.storage.files import Json, write_json, write_text
from tuwen.training.costs import TIMED, Work, count_flops, time_seconds
from tuwen.training.evaluator import Result
from tuwen.training.protocols import TrainedModule
from tuwen.training.task import Data, Model, Task

METRICS_FORMAT_VERSION = COSTS_FORMAT_VERSION = 1


def write_results(
    config: DictConfig,
    module: TrainedModule,
    facts: Mapping[str, object],
    resumed_at: Sequence[int],
    trainer: Trainer,
) -> Json:
    """Writes the run's scores and pages, and then gives the loggers its examples and model."""
    folder, task, model = Path(config.run_dir), module.task, module.exported
    scores = {split: evaluation.scores for split, evaluation in module.evaluations.items()}
    for split, found in scores.items():
        note(f"{split}: {found.summary()}")
    metrics = metrics_of(scores, **module.facts(), model=facts, resumed_at=list(resumed_at))
    if card := task.model_card(config.name, model, metrics):
        write_text(folder / "model/README.md", card)
    test, device = module.evaluations["test"], trainer.strategy.root_device
    if model:
        write_costs(folder, task.workloads(model.to(device), test), device)
    write_outputs(folder, config.name, task, model, test, metrics)
    log_outputs(trainer, folder / "model", partial(task.examples, model, test))

    for name, reason in scores["test"].protocol.get("absent", {}).items():
        is_listed = name not in TITLES or name in GROUNDED_TITLES
        if is_listed or (name in SCORE_TITLES and config.scoring.get(name, True)):
            note(f"No {TITLES.get(name, name)}: {reason.removesuffix('.')}.")
    for name, output, references, *_ in islice(test.samples(), 5):
        if isinstance(output, str):
            note(f"  {name}: {output}  (reference: {references[0]})")
    if (report := folder / "report.html").exists():
        note(f"Report: {report}")
    return metrics


def metrics_of(scores: Mapping[str, Scores], **more: object) -> Json:
    """The contents of metrics.json."""
    baselines = {split: found.baselines for split, found in scores.items() if found.baselines}
    breakdowns = {split: found.breakdowns for split, found in scores.items() if found.breakdowns}
    return {
        **{split: found.values for split, found in scores.items()},
        "protocol": {split: found.protocol for split, found in scores.items()},
        **({"baselines": baselines} if baselines else {}),
        **({"breakdowns": breakdowns} if breakdowns else {}),
        **more,
        "format_version": METRICS_FORMAT_VERSION,
    }


def write_costs(folder: Path, workloads: Iterable[Work], device: torch.device) -> None:
    if not (works := list(islice(workloads, TIMED))):
        return
    costs: Json = {"format_version": COSTS_FORMAT_VERSION, "hardware": describe_device(device)}
    costs["outputs"] = len(works)
    for key, measure in (("seconds", time_seconds), ("flops", count_flops)):
        try:
            costs[key] = measure(works)
        except Exception as error:  # a kernel that cannot be counted must not lose the scores
            costs.setdefault("absent", {})[key] = first_line(error)
            note(f"No {key} for a photo: {first_line(error)}")
    write_json(folder / COSTS, costs)


def write_outputs(
    folder: Path,
    title: str,
    task: Task[Data, Model, Result],
    model: Model,
    evaluation: Result,
    metrics: Json,
) -> None:
    evaluation.write_predictions(folder)
    if evaluation.scores.per_photo:
        evaluation.scores.write_per_photo(folder / "per_photo.jsonl")
    task.write_report(folder, title, model, evaluation, metrics)
    write_json(folder / METRICS, metrics)  # last, since it marks a run as finished
