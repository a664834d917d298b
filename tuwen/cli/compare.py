"""`tuwen compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tuwen.cli.options import Json, Subset, Tokenizer
from tuwen.console import note
from tuwen.errors import require
from tuwen.metrics import judging
from tuwen.storage.files import json_line

Outputs = Annotated[Path, Argument(help="A run's folder, or a file of captions or stories.")]


def compare(
    a: Outputs,
    b: Outputs,
    answers: Annotated[list[Path] | None, Argument(help="With --tally: the judges' files.")] = None,
    ballot: Annotated[
        bool, Option("--ballot", help="Write a page of blind pairs to judge.")
    ] = False,
    tally: Annotated[bool, Option("--tally", help="Count the answers that ballots saved.")] = False,
    out: Annotated[Path, Option(help="The ballot's file.")] = Path("ballot.html"),
    count: Annotated[int, Option(min=1, help="Pairs on the ballot.")] = 100,
    seed: Annotated[int, Option(help="Of the resampling, or the ballot's pairs.")] = 0,
    json: Json = False,
    references: Annotated[Path | None, Option(help="By default a run's own.")] = None,
    tokenizer: Tokenizer = "auto",
    subset: Subset = False,
    stories: Annotated[bool, Option("--stories", help="The references are stories.")] = False,
    encoding: Annotated[str, Option(help="Of the files that are scored.")] = "utf-8",
) -> None:
    """Test whether two systems' scores differ, or have people judge their captions or stories."""
    require(
        not (ballot and tally) and tally == bool(answers),
        "Compare two systems: alone, with --ballot, or with --tally and the ballot's answers.",
    )
    if ballot:
        from tuwen.reports.ballot import write_ballot

        note(f"{write_ballot(judging.read_pairs(a, b), out, count, seed)} pairs to judge:")
        print(out)
    elif tally:
        result = judging.tally(judging.read_pairs(a, b), answers or [])
        print(json_line(result) if json else f"A: {a}\nB: {b}\n{_tally_sheet(result)}")
    else:
        from tuwen.metrics.comparison import compare_outputs
        from tuwen.reports.score_sheet import comparison_sheet

        found = compare_outputs(a, b, references, tokenizer, subset, encoding, stories, abs(seed))
        print(
            json_line(found.to_json()) if json else f"A: {a}\nB: {b}\n\n{comparison_sheet(found)}"
        )


def _tally_sheet(result: dict[str, Any]) -> str:
    lines = [f"Judges: {result['judges']}\n", "| criterion | A | B | neither | answers |"]
    lines.append("|---|---|---|---|---|")
    for criterion in judging.CRITERIA:
        total = sum(result[criterion].values())
        shares = [f"{count / total:.1%}" if total else "-" for count in result[criterion].values()]
        lines.append(f"| {criterion} | {' | '.join(shares)} | {total} |")
    return "\n".join(lines)
