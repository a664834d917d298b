"""`tuwen compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.cli.options import Json, Subset, Tokenizer
from tuwen.console import note
from tuwen.errors import require
from tuwen.storage.files import json_line, json_text, require_new, require_suffix, write_text

Outputs = Annotated[Path, Argument(help="A run's folder, or a file of captions or stories.")]


def compare(
    a: Outputs,
    b: Outputs,
    answers: Annotated[list[Path] | None, Argument(help="With --tally: the judges' files.")] = None,
    ballot: Annotated[
        bool, Option("--ballot", help="Write a page for a blind human evaluation.")
    ] = False,
    tally: Annotated[bool, Option("--tally", help="Count the answers that ballots saved.")] = False,
    out: Annotated[
        Path | None,
        Option(help="A new .txt or .json; or the ballot's .html, by default ballot.html."),
    ] = None,
    count: Annotated[int, Option(min=1, help="Pairs on the ballot.")] = 100,
    seed: Annotated[int, Option(help="Seeds the bootstrap, or the choice of pairs.")] = 0,
    json: Json = False,
    references: Annotated[Path | None, Option(help="By default a run's own.")] = None,
    tokenizer: Tokenizer = "auto",
    subset: Subset = False,
    stories: Annotated[bool, Option("--stories", help="The references are stories.")] = False,
    encoding: Annotated[str, Option(help="The encoding of the scored files.")] = "utf-8",
    photos: Annotated[
        Path | None, Option(help="For a ballot: their folder, if the files give no paths.")
    ] = None,
) -> None:
    """Test whether two systems' scores differ, or have people judge their captions or stories."""
    require(
        not (ballot and tally) and tally == bool(answers),
        "Compare two systems: alone, with --ballot, or with --tally and the ballot's answers.",
    )
    if ballot:
        from tuwen.metrics.judging import read_pairs
        from tuwen.reports.ballot import write_ballot

        require_suffix(out := out or Path("ballot.html"), "With --ballot, --out", [".html", ".htm"])
        require_new(out, "--out")
        written = write_ballot(read_pairs(a, b, photos, encoding), out, count, seed, subset)
        note(f"{written} pairs to judge:")
        return print(out)
    if out:
        require_suffix(out, "Without --ballot, --out", [".txt", ".json"])
        require_new(out, "--out")
    if tally:
        from tuwen.metrics import judging
        from tuwen.reports.ballot import tally_sheet

        result = judging.tally(judging.read_pairs(a, b, encoding=encoding), answers or [])
        sheet = tally_sheet(result)
    else:
        from tuwen.metrics.comparison import compare_outputs
        from tuwen.reports.score_sheet import comparison_sheet

        found = compare_outputs(a, b, references, tokenizer, subset, encoding, stories, abs(seed))
        result, sheet = found.to_json(), comparison_sheet(found)
    text = f"A: {a}\nB: {b}\n\n{sheet}"
    print(json_line(result) if json else text)
    if out:
        contents = json_text(result) if out.suffix.lower() == ".json" else f"{text}\n"
        write_text(out, contents, replace=False)
