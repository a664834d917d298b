"""A finished run's scores and pages. They come from the exported model, so they are its own."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from tuwen.console import note
from tuwen.errors import require
from tuwen.files import write_json
from tuwen.metrics.captions import SCORE_TITLES
from tuwen.pipelines.evaluation import evaluate, metrics_of
from tuwen.pipelines.storage import load_model
from tuwen.reports.model_card import write_model_card
from tuwen.reports.run_report import write_report


def write_results(
    config: DictConfig, data: Any, device: torch.device, more: dict[str, Any]
) -> dict[str, Any]:
    folder = Path(config.run_dir)
    require(
        (folder / "model").exists(),
        "Training ended before any validation, so no model was chosen. Train for longer, or "
        "lower trainer.check_val_every_n_epoch.",
    )
    captioner = load_model(folder, device, allow_custom_code=True)  # the code that just trained it
    evaluations = {}
    for split in ("val", "test"):
        records, protocol = data.checked.records[split], data.protocol(split)
        evaluations[split] = evaluate(captioner, records, protocol, **config.scoring)
        note(f"{split}: {evaluations[split].scores.summary()}")
    test = evaluations["test"]
    metrics = metrics_of(evaluations, search=asdict(captioner.search), **more)
    test.write_predictions(folder)
    write_json(folder / "metrics.json", metrics)
    write_model_card(folder / "model", config.name, captioner, metrics)
    write_report(folder, config.name, captioner, test, metrics)

    for name, reason in test.scores.protocol["absent"].items():
        if config.scoring.get(name, True):
            note(f"No {SCORE_TITLES[name]}: {reason}.")
    for record, caption in list(zip(test.records, test.captions, strict=True))[:5]:
        note(f"  {record.name}: {caption.text}  (reference: {record.captions[0]})")
    note(f"Report: {folder / 'report.html'}")
    return metrics
