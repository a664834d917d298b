"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(help="A model/ folder, or its run's folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, mps, ...")]
AllowCustomCode = Annotated[
    bool, Option("--allow-custom-code", help="Let the model import classes from outside tuwen.")
]
