"""`tuwen score` and `tuwen evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuwen.cli.options import AllowCustomCode, Concepts, Device, Graphs, Json, Model
from tuwen.files import json_line

if TYPE_CHECKING:
    from tuwen.metrics.captions import Scores


def score(
    references: Annotated[
        Path, Argument(help="COCO annotations, an id -> captions map, or a table.")
    ],
    candidates: Annotated[Path, Argument(help="COCO results, such a map, or predictions.jsonl.")],
    tokenizer: Annotated[
        str, Option(help="english, thulac, char or space; auto goes by the references' language.")
    ] = "auto",
    subset: Annotated[bool, Option("--subset", help="Score only photos with a candidate.")] = False,
    stories: Annotated[
        bool, Option("--stories", help="Add Distinct-n and other diversity figures.")
    ] = False,
    meteor: Annotated[bool, Option(help="METEOR needs Java, and about ten seconds.")] = True,
    encoding: Annotated[str, Option(help="Of both files.")] = "utf-8",
    json: Json = False,
) -> None:
    """Score captions or stories against references."""
    from tuwen.metrics.score_files import score_files

    _print(score_files(references, candidates, tokenizer, subset, encoding, meteor, stories), json)


def evaluate(
    model: Model,
    settings: Annotated[
        list[str] | None,
        Argument(
            help="Such as data=coco data.root=PATH search.beam_size=5; by default the run's data."
        ),
    ] = None,
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
    out: Annotated[Path | None, Option(help="A new folder for predictions and a report.")] = None,
    json: Json = False,
    device: Device = "auto",
    allow_custom_code: AllowCustomCode = False,
    concepts: Concepts = None,
    graphs: Graphs = None,
    swap_concepts: Annotated[
        bool,
        Option("--swap-concepts", help="A control: tell stories from another album's concepts."),
    ] = False,
) -> None:
    """Run a model over a dataset, and score it."""
    from tuwen.experiment.evaluate import evaluate_model

    story_options = (concepts, graphs, swap_concepts)
    _print(
        evaluate_model(
            model, settings or [], split, out, device, allow_custom_code, *story_options
        ),
        json,
    )


def _print(scores: "Scores", as_json: bool) -> None:
    from tuwen.metrics.stories import ALL_TITLES

    if as_json:
        print(json_line(scores.to_json()))
        return
    protocol = dict(scores.protocol)
    absent = protocol.pop("absent")
    titles = {
        key: title for key, title in ALL_TITLES.items() if key in absent or key in scores.values
    }
    for key, title in titles.items():
        figure = f"absent: {absent[key]}" if key in absent else f"{scores.values[key]:6.2f}"
        print(title.ljust(max(map(len, titles.values()))), figure)
    print("\nProtocol", *(f"  {key}: {value}" for key, value in protocol.items()), sep="\n")
