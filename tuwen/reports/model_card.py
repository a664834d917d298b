"""The README.md of a model's folder."""

from pathlib import Path
from typing import Any

from tuwen import __version__
from tuwen.files import write_text
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.painter import Painter
from tuwen.reports.rendering import render


def write_model_card(folder: Path, name: str, model: Any, metrics: dict[str, Any]) -> None:
    values = {"captioner": model if isinstance(model, Captioner) else None, "version": __version__}
    template = "painter_card.md" if isinstance(model, Painter) else "model_card.md"
    write_text(folder / "README.md", render(template, metrics=metrics, name=name, **values))
