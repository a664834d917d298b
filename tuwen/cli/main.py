"""The `tuwen` command. Each subcommand imports what it needs, so that the others start quickly."""

from typing import Annotated

import typer

from tuwen import __version__
from tuwen.cli.caption import caption
from tuwen.cli.compare import compare
from tuwen.cli.data import data
from tuwen.cli.doctor import doctor
from tuwen.cli.draw import draw
from tuwen.cli.ensemble import ensemble
from tuwen.cli.export import export
from tuwen.cli.paper import paper
from tuwen.cli.plot import plot
from tuwen.cli.scores import evaluate, score
from tuwen.cli.serve import serve
from tuwen.cli.story import story
from tuwen.cli.table import table
from tuwen.cli.train import main as train_main
from tuwen.cli.ui import ui
from tuwen.console import print_utf8
from tuwen.errors import exit_on_user_error
from tuwen.memory import reuse_freed_memory

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Train, use and score models that caption photos, tell their story, or draw from text."""


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def train(context: typer.Context) -> None:
    """Train a model: the same as `python run.py`."""
    train_main(context.args)


COMMANDS = caption, story, draw, score, evaluate, table, paper, compare, ensemble, ui, doctor
for command in (*COMMANDS, export):
    app.command()(command)
app.command()(serve)
app.add_typer(plot, name="plot")
app.add_typer(data, name="data")


def main() -> None:
    print_utf8()
    reuse_freed_memory()
    with exit_on_user_error():
        app(prog_name="tuwen")
