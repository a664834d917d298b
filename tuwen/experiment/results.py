"""A finished run's scores and pages. They come from the exported model, so they are its own."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Trainer

from tuwen.console import note
from tuwen.experiment.loggers import log_outputs
from tuwen.files import write_json
from tuwen.metrics.captions import SCORE_TITLES
from tuwen.metrics.habits import caption_habits
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import metrics_of
from tuwen.pipelines.painter import Painter
from tuwen.reports.examples import examples_of
from tuwen.reports.model_card import write_model_card
from tuwen.reports.picture_report import write_picture_report
from tuwen.reports.run_report import write_report
from tuwen.reports.story_report import write_story_report


def write_results(
    config: DictConfig,
    model: Any,
    task: Any,
    facts: dict[str, Any],
    resumed_at: Sequence[int] = (),
    trainer: Trainer | None = None,
) -> dict[str, Any]:
    """The trainer's loggers get the examples and the model, once the folder has everything."""
    folder, scores, habits = Path(config.run_dir), {}, {}
    for split in ("val", "test"):
        evaluation = task.evaluate(model, split)
        scores[split] = evaluation.scores
        note(f"{split}: {scores[split].summary()}")
        if isinstance(model, Captioner):
            written = [caption.words for caption in evaluation.captions]
            habits[split] = caption_habits(written, task.corpus.sentences)
    metrics = metrics_of(scores, **setting_of(model, scores), model=facts, **task.stage_reports())
    metrics["resumed_at"] = list(resumed_at)
    if habits:
        metrics["habits"] = habits
    write_model_card(folder / "model", config.name, model, metrics)
    write_outputs(folder, config.name, model, evaluation, metrics)
    if trainer:
        log_outputs(trainer, folder / "model", partial(examples_of, model, evaluation))

    for name, reason in scores["test"].protocol["absent"].items():
        if name in SCORE_TITLES and config.scoring.get(name, True):
            note(f"No {SCORE_TITLES[name]}: {reason}.")
    for sample in islice(evaluation.samples(), 5):
        note(f"  {sample}")
    note(f"Report: {folder / 'report.html'}")
    return metrics


def setting_of(model: Any, scores: dict[str, Any]) -> dict[str, Any]:
    """What metrics.json sets beside the scores."""
    if isinstance(model, Painter):
        return {"baselines": {split: found.baselines for split, found in scores.items()}}
    return {"search": asdict(model.search)}


def write_outputs(
    folder: Path, title: str, model: Any, evaluation: Any, metrics: dict[str, Any]
) -> None:
    evaluation.write_predictions(folder)
    if isinstance(model, Captioner):
        write_report(folder, title, model, evaluation, metrics)
    elif isinstance(model, Painter):
        write_picture_report(folder, title, evaluation, metrics)
    else:
        write_story_report(folder, title, evaluation, metrics)
    write_json(folder / "metrics.json", metrics)  # last, since it marks a run as finished
