"""The validation score that chooses the best epoch of a model that writes."""

from collections.abc import Iterable, Sequence

from omegaconf import DictConfig

from tuwen.console import note
from tuwen.errors import require_choice
from tuwen.metrics.captions import SCORE_TITLES

MONITORS = [f"val/{name}" for name in (*SCORE_TITLES, "accuracy", "loss") if name != "meteor"]


def choose_monitor(config: DictConfig, validation_references: Iterable[Sequence[str]]) -> None:
    require_choice("monitor", config.monitor, MONITORS)
    if config.monitor == "val/cider" and len(set(map(frozenset, validation_references))) < 2:
        note("CIDEr needs two different validation photos, so ROUGE-L chooses the best epoch.")
        config.monitor = "val/rouge_l"
    config.monitor_mode = "min" if config.monitor == "val/loss" else "max"
