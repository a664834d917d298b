"""`tuwen table`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.console import note
from tuwen.errors import listing, require, require_choice
from tuwen.storage.files import require_new, require_suffix, write_text

SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv"}
SUFFIXES |= {".html": "html", ".htm": "html"}


def table(
    folders: Annotated[list[Path], Argument(help="Runs, or folders with runs at any depth.")],
    format: Annotated[
        str | None, Option(help="text, markdown, latex, csv or html; by default --out's suffix.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A new .txt, .md, .tex, .csv or .html; by default it is printed.")
    ] = None,
    split: Annotated[str, Option(help="test or val.")] = "test",
    scores: Annotated[str, Option(help="Such as bleu4,cider; by default the usual ones.")] = "",
    baseline: Annotated[
        int | None, Option(help="A row's number: the others get their difference from it.")
    ] = None,
) -> None:
    """Set runs side by side, with the mean and deviation over their seeds."""
    from tuwen.reports.table_page import as_html
    from tuwen.reports.tables.baseline import against
    from tuwen.reports.tables.formats import as_csv, as_latex, as_markdown, as_text
    from tuwen.reports.tables.runs import find_runs
    from tuwen.reports.tables.summary import summarize

    writers: dict[str, Callable[..., str]] = {
        "text": as_text,
        "markdown": as_markdown,
        "latex": as_latex,
        "csv": as_csv,
        "html": partial(as_html, folder=out.parent if out else Path()),
    }
    named = SUFFIXES.get(require_suffix(out, "--out", [*SUFFIXES, ""])) if out else None
    format = (format or named or "text").lower()
    require_choice("--format", format, writers)
    suffix = next(suffix for suffix, name in SUFFIXES.items() if name == format)
    require(
        named in (None, format),
        f"The name {out} says {named}, and --format says {format}. End the name in {suffix}, or "
        "drop --format.",
    )
    require_choice("--split", split, ["test", "val"])
    if out:
        require_new(out, "--out")

    runs = find_runs(folders)
    tables = summarize(runs, split, scores.lower().replace(",", " ").split())
    text = writers[format](tables if baseline is None else [against(t, baseline) for t in tables])
    if unfinished := [run.folder for run in runs if not run.metrics]:
        note(f"Not finished:\n{listing(unfinished)}")
    if out:
        bom = "\ufeff" * (format == "csv")  # which Excel needs to read UTF-8
        write_text(out, bom + text, replace=False)
    print(f"{out}\n" if out else text, end="")
