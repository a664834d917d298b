"""`tuwen export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tuwen.cli import options


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the exported model.")],
    prompt: options.Prompt = None,
    tiling: options.Tiling = None,
    allow_custom_code: options.AllowCustomCode = False,
) -> None:
    """Write a model as ONNX, or an adapter as a plain model of transformers."""
    from tuwen.storage.exporting import export_model

    print(export_model(model, out, allow_custom_code, prompt, tiling))
