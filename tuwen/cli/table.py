"""`tuwen table`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuwen.console import note
from tuwen.errors import listing, require, require_choice, require_extra
from tuwen.reports.wording import COST_TITLES, FIGURE_TITLES, Language
from tuwen.storage.files import atomically, require_new, require_suffix, write_text

if TYPE_CHECKING:
    from tuwen.reports.tables.layout import Layout
    from tuwen.reports.tables.runs import Run
    from tuwen.reports.tables.summary import Table

SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".docx": "word", ".xlsx": "excel"}
SUFFIXES |= {".csv": "csv", ".html": "html", ".htm": "html"}
OFFICE = {"word": "docx", "excel": "xlsxwriter"}  # the module that each needs

Folders = Annotated[list[Path], Argument(help="Runs, or folders with runs at any depth.")]
Rows = Annotated[
    list[str] | None,
    Option(
        metavar="'NAME: KEY=VALUE ...'",
        help="Name the runs that have these settings. Repeat it for each row, in order.",
    ),
]
Split = Annotated[str, Option(help="test or val.")]
InLanguage = Annotated[
    Language, Option(case_sensitive=False, help="Of the headings, labels and notes.")
]


def table(
    folders: Folders,
    format: Annotated[
        str | None,
        Option(help="text, markdown, latex, word, excel, csv or html; by default --out's suffix."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            help="A new .txt, .md, .tex, .docx, .xlsx, .csv or .html; by default it is printed."
        ),
    ] = None,
    split: Split = "test",
    scores: Annotated[str, Option(help="Such as bleu4,cider; by default the usual ones.")] = "",
    baseline: Annotated[
        str | None, Option(help="A row's name or number: the others are tested against it.")
    ] = None,
    row: Rows = None,
    intervals: Annotated[
        str | None,
        Option(
            help="The scores whose difference from --baseline gets a column, or none. By default "
            "all, and in LaTeX and Word the main one."
        ),
    ] = None,
    costs: Annotated[
        str, Option(help=f"Any of {', '.join(COST_TITLES)}; or none.")
    ] = "parameters,minutes",
    published: Annotated[
        Path | None, Option(help="A CSV of rows to quote, with a header like name,BLEU-4,CIDEr.")
    ] = None,
    encoding: Annotated[str, Option(help="The encoding of that CSV.")] = "utf-8",
    caption: Annotated[str, Option(help="The table's title.")] = "",
    footnote: Annotated[str, Option(help="Added to the notes under it.")] = "",
    language: InLanguage = Language.EN,
) -> None:
    """Set runs side by side, with the mean and deviation over their seeds."""
    from tuwen.reports.tables.baseline import each_against
    from tuwen.reports.tables.layout import Layout
    from tuwen.reports.tables.published import read_published
    from tuwen.reports.tables.runs import find_runs

    format, runs = _format_of(format, out), find_runs(folders)
    own = list(dict.fromkeys(key for run in runs for key in run.scores(split)))
    quoted = read_published(published, own, encoding) if published else []
    quoted_keys = [key for each in quoted for key in each.figures]
    asked = score_keys(scores, [*quoted_keys, *own])
    gains = None if intervals is None else score_keys(intervals, own)
    tables = _tables_of(runs, row, split, asked, quoted_keys)
    shown = list(dict.fromkeys(key for each in tables for key in each.scores))
    for key in keys_in(costs):
        require_choice("--costs", key, COST_TITLES)
    require(baseline or not intervals, "--intervals needs --baseline.")
    for key in gains or ():
        require_choice("--intervals", key, shown)
    if baseline is not None:
        tables = each_against(tables, baseline)

    layout = Layout(keys_in(costs), gains, quoted, language, caption, footnote, asked)
    _note_gaps(tables, layout)
    contents = _render(format, tables, layout, out.parent if out else Path())
    if out and isinstance(contents, bytes):
        with atomically(out, replace=False) as partial:
            partial.write_bytes(contents)
    elif out:
        bom = "\ufeff" * (format == "csv")  # which Excel needs to read UTF-8
        write_text(out, f"{bom}{contents!s}", replace=False)
    print(f"{out}\n" if out else contents, end="")


def read_tables(
    folders: Sequence[Path], rows: list[str] | None, split: str, scores: Sequence[str] = ()
) -> list["Table"]:
    from tuwen.reports.tables.runs import find_runs

    return _tables_of(find_runs(folders), rows, split, scores)


def _tables_of(
    runs: Sequence["Run"],
    rows: list[str] | None,
    split: str,
    scores: Sequence[str],
    quoted: Collection[str] = (),
) -> list["Table"]:
    from tuwen.reports.tables.naming import named
    from tuwen.reports.tables.summary import summarize

    require_choice("--split", split, ["test", "val"])
    tables = summarize(runs, split, scores, quoted)
    if unfinished := [run.folder for run in runs if not run.metrics]:
        note(f"Not finished:\n{listing(unfinished)}")
    return named(tables, rows or [])


def keys_in(text: str) -> list[str]:
    return [key for key in text.lower().replace(",", " ").split() if key != "none"]


def score_keys(text: str, others: Sequence[str] = ()) -> list[str]:
    """A score may be typed as its heading, such as BLEU-4. `others` are further keys."""
    from tuwen.data.tables import plain_name

    known = {plain_name(say.title_of(key)): key for key in FIGURE_TITLES for say in Language}
    known |= {plain_name(key): key for key in others}
    parts = text.replace("，", ",").split(",")
    names = (n for part in parts for n in ([part] if plain_name(part) in known else keys_in(part)))
    return [known.get(plain_name(name), name) for name in names]


def _format_of(asked: str | None, out: Path | None) -> str:
    named = SUFFIXES.get(require_suffix(out, "--out", [*SUFFIXES, ""])) if out else None
    format = (asked or named or "text").lower()
    require_choice("--format", format, dict.fromkeys(SUFFIXES.values()))
    suffix = next(suffix for suffix, name in SUFFIXES.items() if name == format)
    require(
        named in (None, format),
        f"The name {out} says {named}, and --format says {format}. End the name in {suffix}, or "
        "drop --format.",
    )
    if format in OFFICE:
        require(out, f"--format {format} cannot be printed. Add --out table{suffix}.")
        require_extra("office", OFFICE[format])
    if out:
        require_new(out, "--out")
    return format


def _note_gaps(tables: Sequence["Table"], layout: "Layout") -> None:
    shown = {key for each in tables for key in layout.figures(each)}
    if unshown := {key for row in layout.published for key in row.figures} - shown:
        names = ", ".join(sorted(unshown))
        note(f"These published figures have no column here: {names}. --scores can add them.")
    measured = shown & {"flops", "seconds"}
    runs = [run for each in tables for row in each.rows for run in row.finished]
    if lacking := [run.folder for run in runs if not measured <= run.measured.keys()]:
        remedy = "`tuwen evaluate RUN --out FOLDER` measures them, or says why it cannot"
        note(f"These record no {' or '.join(sorted(measured))}. {remedy}:\n{listing(lacking)}")


def _render(format: str, tables: Sequence["Table"], layout: "Layout", folder: Path) -> str | bytes:
    from tuwen.reports.tables import formats, latex

    if format == "word":
        from tuwen.reports.tables.word import as_word

        return as_word(tables, layout)
    if format == "excel":
        from tuwen.reports.tables.excel import as_excel

        return as_excel(tables, layout)
    if format == "html":
        from tuwen.reports.table_page import as_html

        return as_html(tables, replace(layout, gains_apart=True), folder)
    writers = {"text": formats.as_text, "markdown": formats.as_markdown, "csv": formats.as_csv}
    return {**writers, "latex": latex.as_latex}[format](tables, layout)
