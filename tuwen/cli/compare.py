"""`tuwen compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuwen.cli.options import Fields, Json, Subset, Tokenizer, fields_by_role
from tuwen.console import note
from tuwen.errors import require
from tuwen.storage.files import json_line, json_text, require_new, require_suffix, write_text

if TYPE_CHECKING:
    from tuwen.metrics.judging import Pair

Outputs = Annotated[
    Path, Argument(help="A run's folder, a file of captions or stories, or a folder of pictures.")
]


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
    images: Annotated[
        bool, Option("--images", help="For a ballot and its tally: the systems drew pictures.")
    ] = False,
    candidate_field: Fields = None,
) -> None:
    """Test whether two systems' scores differ, or have people judge their outputs."""

    def pairs() -> list["Pair"]:
        from tuwen.metrics.judging import read_pairs
        from tuwen.metrics.picture_pairs import read_picture_pairs

        if images:
            return read_picture_pairs(
                a, b, encoding, fields_by_role(candidate_field), subset or tally
            )
        return read_pairs(a, b, photos if ballot else None, encoding)

    require(
        not (ballot and tally) and tally == bool(answers),
        "Compare two systems: alone, with --ballot, or with --tally and the ballot's answers.",
    )
    require(
        not images or ((ballot or tally) and not photos),
        "--images goes with --ballot or --tally, and needs no --photos. `tuwen table` compares "
        "the scores of pictures.",
    )
    require(images or not candidate_field, "--candidate-field needs --images.")
    if ballot:
        from tuwen.reports.ballot import write_ballot

        require_suffix(out := out or Path("ballot.html"), "With --ballot, --out", [".html", ".htm"])
        require_new(out, "--out")
        written = write_ballot(pairs(), out, count, seed, subset)
        note(f"{written} pairs to judge:")
        return print(out)
    if out:
        require_suffix(out, "Without --ballot, --out", [".txt", ".json"])
        require_new(out, "--out")
    if tally:
        from tuwen.metrics import judging
        from tuwen.reports.ballot import tally_sheet

        result = judging.tally(pairs(), answers or [])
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
