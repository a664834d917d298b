"""Lightning's trainer, in a precision that suits the machine, with atomic checkpoints."""

import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from tuwen.errors import require
from tuwen.experiment.building import build
from tuwen.files import atomically
from tuwen.hardware import has_fast_bfloat16

# Advice that does not apply: each of these is meant.
_NEEDLESS_WARNINGS = [
    ".*does not have many workers",
    ".*module.s. in eval mode",
    ".*smaller than the logging interval",
    ".*recommended to use .*sync_dist=True",
    ".*LeafSpec",
    "Checkpoint directory .* is not empty",
]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own goes through the temporary folder, which may be on another file system."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomically(Path(path)) as partial:
            torch.save(checkpoint, partial)


def quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(f"{name}.utilities.rank_zero").setLevel(logging.WARNING)
    for message in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def automatic_precision(accelerator: str) -> Any:
    device = torch.device("cuda" if accelerator != "cpu" and torch.cuda.is_available() else "cpu")
    return "bf16-mixed" if has_fast_bfloat16(device) else "32-true"


def build_trainer(config: DictConfig) -> Trainer:
    settings = config.trainer
    if settings.precision == "auto":
        settings.precision = automatic_precision(settings.accelerator)
    if settings.enable_progress_bar == "auto":
        settings.enable_progress_bar = sys.stderr.isatty()
    callbacks = [build(f"callbacks.{k}", c) for k, c in config.callbacks.items() if c]
    loggers = [build(f"logger.{k}", c) for k, c in config.get("logger", {}).items() if c]
    require(config.callbacks.get("export"), "A run's scores need callbacks.export. Keep it.")
    return build(
        "trainer",
        settings,
        callbacks=callbacks,
        logger=loggers or False,
        plugins=[AtomicCheckpointIO()],
    )
