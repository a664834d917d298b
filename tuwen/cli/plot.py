"""`tuwen plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import tuwen
from tuwen.cli.options import AllowCustomCode, Device, Regions
from tuwen.cli.table import Folders, InLanguage, Rows, Split, keys_in, read_tables, score_keys
from tuwen.errors import listing, require
from tuwen.reports.wording import Language
from tuwen.storage.files import atomically, require_new, require_suffix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tuwen.reports.figures.style import Page

COLUMN, ATTENTION_TILE = 8.5, 300  # in centimetres, and in pixels

plot = Typer(no_args_is_help=True, help="Draw a paper's figures from run folders.")

Out = Annotated[Path, Option(help="A new .pdf, .svg or .png.")]
Width = Annotated[float, Option(min=4, max=60, help="In centimetres; 17 spans two columns.")]
Photos = Annotated[Path | None, Option(help="The test photos' folder, if they have moved.")]


@plot.command()
def curves(
    folders: Folders,
    out: Out = Path("curves.pdf"),
    y: Annotated[str, Option(help="Columns of history.csv, such as train/loss,val/cider.")] = "",
    row: Rows = None,
    width: Width = COLUMN,
    language: InLanguage = Language.EN,
) -> None:
    """Learning curves, with a band of one standard deviation over the seeds."""
    from tuwen.reports.figures.curves import plot_curves

    page = _page(out, width, language)
    _save(plot_curves(read_tables(folders, row, "test"), page, keys_in(y)), out)


@plot.command()
def scores(
    folders: Folders,
    out: Out = Path("scores.pdf"),
    y: Annotated[str, Option(help="Scores or costs, such as bleu4,parameters.")] = "",
    against: Annotated[
        str | None, Option(help="A setting; by default the one number that was swept.")
    ] = None,
    label: Annotated[str | None, Option(help="Your name for that setting.")] = None,
    split: Split = "test",
    row: Rows = None,
    width: Width = COLUMN,
    language: InLanguage = Language.EN,
) -> None:
    """A score against a swept setting, or a bar for each row."""
    from tuwen.reports.figures.scores import plot_scores

    page, keys = _page(out, width, language), score_keys(y)
    _save(plot_scores(read_tables(folders, row, split, keys), page, keys, against, label), out)


@plot.command()
def examples(
    folders: Folders,
    out: Out = Path("examples.pdf"),
    show: Annotated[
        list[str] | None, Option(help="A photo's name, a story's id or a prompt. Repeat it.")
    ] = None,
    count: Annotated[int, Option(min=1, max=50, help="Without --show: so many at random.")] = 3,
    references: Annotated[int, Option(min=0, help="The most that a photo gets.")] = 2,
    photos: Photos = None,
    row: Rows = None,
    width: Width = COLUMN,
    language: InLanguage = Language.EN,
) -> None:
    """Photos with each row's caption or story, or prompts with each row's picture."""
    from tuwen.reports.figures.examples import plot_examples

    page, tables = _page(out, width, language), read_tables(folders, row, "test")
    _save(plot_examples(tables, page, show or [], count, references, photos), out)


@plot.command()
def attention(
    run: Annotated[Path, Argument(help="A captioner's run.")],
    out: Out = Path("attention.pdf"),
    show: Annotated[
        str | None, Option(help="A test photo's name, or any photo's path; by default the first.")
    ] = None,
    photos: Photos = None,
    width: Width = COLUMN,
    language: InLanguage = Language.EN,
    regions: Regions = None,
    device: Device = "auto",
    allow_custom_code: AllowCustomCode = False,
) -> None:
    """Where a captioner looked for each word."""
    from tuwen.captioning.attention_picture import attention_tiles
    from tuwen.reports.figures.attention import plot_attention
    from tuwen.reports.figures.outputs import find_output, read_outputs, require_photos
    from tuwen.reports.sweep_index import SweepIndex

    page = _page(out, width, language)
    sweep = SweepIndex.read(run)
    jobs = [f"{run / job.folder}: {sweep.title(job)}" for job in sweep.jobs]
    require(not jobs, f"{run} is a sweep. Give the folder of one of its jobs:\n{listing(jobs)}")
    captioner = tuwen.load(run, device, allow_custom_code, kind="captioner")
    if not (photo := Path(show or "")).is_file():
        names = list(outputs := read_outputs(run, photos))
        (photo,) = require_photos(outputs[find_output(show or names[0], names)])
    why = (captioner.read_regions(regions) if regions else captioner).explain(photo)
    require(
        why.has_weights,
        "This model has no attention to draw. The dual-attention and Transformer models have.",
    )
    tiles = attention_tiles(photo, why, ATTENTION_TILE)
    _save(plot_attention(page, tiles, why.caption.words, why.sentinel, why.labels), out)


def _page(out: Path, width: float, language: Language) -> "Page":
    """Checks `out` too, ahead of the work."""
    from tuwen.reports.figures.style import Page

    require_suffix(out, "--out", [".pdf", ".svg", ".png"])
    require_new(out, "--out")
    return Page(width / 2.54, language)


def _save(figure: "Figure", out: Path) -> None:
    from tuwen.reports.figures.style import rendered

    with atomically(out, replace=False) as partial:
        partial.write_bytes(rendered(figure, out.suffix[1:].lower()))
    print(out)
