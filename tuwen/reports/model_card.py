"""The README.md of a model's folder."""

from pathlib import Path
from typing import Any

from tuwen import __version__
from tuwen.files import write_text
from tuwen.pipelines.captioner import Captioner
from tuwen.reports.rendering import render


def write_model_card(
    folder: Path, name: str, captioner: Captioner, metrics: dict[str, Any]
) -> None:
    card = render("model_card.md", metrics, name=name, captioner=captioner, version=__version__)
    write_text(folder / "README.md", card)
