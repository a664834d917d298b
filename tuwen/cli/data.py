"""`tuwen data fetch`, `check`, `join` and `prompts`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from tuwen.cli.options import AllowCustomCode, ConfigDir, Json, Like
from tuwen.data.fetching.sources import SOURCES
from tuwen.storage.files import json_line

data = Typer(
    no_args_is_help=True,
    help="Download a public dataset, check any, list its prompts, or join shards.",
)


@data.command()
def fetch(
    name: Annotated[str, Argument(help=f"{', '.join(SOURCES)}.")],
    root: Annotated[Path | None, Option(help="By default under data/, as in training.")] = None,
    mirror: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", envvar="TUWEN_MIRRORS", help="Replace how addresses begin."),
    ] = None,
) -> None:
    """Download and unpack a dataset. After a break, the same command resumes."""
    from tuwen.data.fetching.fetch import fetch

    print(fetch(name, root, mirror or []))


@data.command()
def join(
    file: Annotated[Path, Argument(help="The --out of `tuwen caption --shard`.")],
    encoding: Annotated[str, Option(help="If a spreadsheet has saved them in another.")] = "utf-8",
) -> None:
    """Write the shards of a file of captions as that one file."""
    from tuwen.captioning.sharding import join_shards

    join_shards(file, encoding)
    print(file)


@data.command()
def check(
    settings: Annotated[
        list[str], Argument(help="As in training: data=folder data.root=PATH text.min_count=2")
    ],
    sheet: Annotated[
        Path | None, Option(help="A new .jpg or .png, for some photos with their captions.")
    ] = None,
    json: Json = False,
    config_dir: ConfigDir = None,
    page: Annotated[
        Path | None, Option(help="A new .html, for every fault with its photo.")
    ] = None,
) -> None:
    """Count photos and words, and list the faults. The status is 1 if there are any."""
    from tuwen.experiment.data_check import check_data
    from tuwen.reports.data_report import survey_text

    survey = check_data(settings, sheet, config_dir, page)
    print(json_line(asdict(survey)) if json else survey_text(survey))
    raise Exit(int(survey.has_faults))


@data.command()
def prompts(
    settings: Annotated[
        list[str] | None, Argument(help="Such as data=cub data.root=PATH scoring.samples=1000")
    ] = None,
    like: Like = None,
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
    allow_custom_code: AllowCustomCode = False,
    config_dir: ConfigDir = None,
) -> None:
    """List the prompts that a painter is scored on, for another system to draw."""
    from tuwen.experiment.evaluate import task_and_data
    from tuwen.painting.task import PictureTask

    task, dataset, _ = task_and_data(
        PictureTask, settings or [], split, allow_custom_code, config_dir, like
    )
    print(*task.prompts(dataset, split), sep="\n")
