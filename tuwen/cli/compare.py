"""`tuwen compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.cli.options import Json
from tuwen.console import note
from tuwen.errors import require
from tuwen.files import json_line
from tuwen.metrics import judging

Outputs = Annotated[Path, Argument(help="A run's folder, or JSON lines as --json prints them.")]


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
    seed: Annotated[int, Option(help="Chooses and shuffles the pairs.")] = 0,
    json: Json = False,
) -> None:
    """Have people judge two systems' captions or stories."""
    require(
        ballot != tally and tally == bool(answers),
        "Give either --ballot, or --tally and the files of answers that the ballot saved.",
    )
    pairs = judging.read_pairs(a, b)
    if ballot:
        from tuwen.reports.ballot import write_ballot

        note(f"{write_ballot(pairs, out, count, seed)} pairs to judge:")
        print(out)
        return
    result = judging.tally(pairs, answers or [])
    if json:
        print(json_line(result))
        return
    print(f"A: {a}\nB: {b}\nJudges: {result['judges']}\n")
    print("| criterion | A | B | neither | answers |\n|---|---|---|---|---|")
    for criterion in judging.CRITERIA:
        total = sum(result[criterion].values())
        shares = [f"{count / total:.1%}" if total else "-" for count in result[criterion].values()]
        print(f"| {criterion} | {' | '.join(shares)} | {total} |")
