"""`tuwen score` and `tuwen evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuwen.cli.options import AllowCustomCode, Device, Json, Model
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
    meteor: Annotated[bool, Option(help="METEOR needs Java, and about ten seconds.")] = True,
    encoding: Annotated[str, Option(help="Of both files.")] = "utf-8",
    json: Json = False,
) -> None:
    """Score captions against references."""
    from tuwen.metrics.score_files import score_files

    _print(score_files(references, candidates, tokenizer, subset, encoding, meteor), json)


def evaluate(
    model: Model,
    settings: Annotated[
        list[str] | None,
        Argument(
            help="Such as data=coco data.root=PATH search.beam_size=5; by default the run's data."
        ),
    ] = None,
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    out: Annotated[Path | None, Option(help="A new folder for predictions and a report.")] = None,
    json: Json = False,
    device: Device = "auto",
    allow_custom_code: AllowCustomCode = False,
) -> None:
    """Caption a dataset with a model, and score it."""
    from tuwen.experiment.evaluate import evaluate_model

    _print(
        evaluate_model(model, settings or [], split, out, device, allow_custom_code).scores, json
    )


def _print(scores: "Scores", as_json: bool) -> None:
    from tuwen.metrics.captions import SCORE_TITLES

    if as_json:
        print(json_line(scores.to_json()))
        return
    protocol = dict(scores.protocol)
    absent = protocol.pop("absent")
    for key, title in SCORE_TITLES.items():
        print(
            f"{title:8}",
            f"absent: {absent[key]}" if key in absent else f"{scores.values[key]:6.2f}",
        )
    print("\nProtocol", *(f"  {key}: {value}" for key, value in protocol.items()), sep="\n")
