"""The validation score that chooses the best epoch of a model that generates text."""

from collections.abc import Iterable, Sequence

from tuwen.console import note
from tuwen.errors import require_choice
from tuwen.metrics.titles import SCORE_TITLES

MONITORS = [f"val/{name}" for name in (*SCORE_TITLES, "accuracy", "loss") if name != "meteor"]


def choose_monitor(monitor: str, validation_references: Iterable[Sequence[str]]) -> str:
    require_choice("monitor", monitor, MONITORS)
    if monitor == "val/cider" and len(set(map(frozenset, validation_references))) < 2:
        note("CIDEr needs two different validation photos, so ROUGE-L chooses the best epoch.")
        return "val/rouge_l"
    return monitor
