"""`tuwen score` and `tuwen evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tuwen.cli.options import (
    AllowCustomCode,
    Concepts,
    ConfigDir,
    Device,
    DeviceMap,
    Graphs,
    Json,
    Model,
    Precision,
    Prompt,
    Regions,
    Subset,
    Tiling,
    Tokenizer,
)
from tuwen.errors import UserError, require
from tuwen.storage.files import json_line, require_new, require_suffix

Fields = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="The file's field for image, caption, id, keep, drop or ignore; repeat it for more.",
    ),
]
PerPhoto = Annotated[Path | None, Option(help="A new file, for each photo's scores as JSON lines.")]


def score(
    references: Annotated[
        Path, Argument(help="COCO annotations, an id -> captions map, or a table.")
    ],
    candidates: Annotated[
        Path | None, Argument(help="COCO results, such a map, or predictions.jsonl.")
    ] = None,
    tokenizer: Tokenizer = "auto",
    subset: Subset = False,
    stories: Annotated[
        bool, Option("--stories", help="Add Distinct-n and other diversity figures.")
    ] = False,
    meteor: Annotated[bool, Option(help="METEOR needs Java, and about ten seconds.")] = True,
    encoding: Annotated[
        str, Option(help="Of your files. tuwen's own outputs are UTF-8.")
    ] = "utf-8",
    images: Annotated[
        bool, Option("--images", help="Compare two folders of pictures: real, then generated.")
    ] = False,
    network: Annotated[str, Option(help="With --images: inception or dinov2.")] = "inception",
    weights: Annotated[Path | None, Option(help="With --images: Inception's, as a file.")] = None,
    size: Annotated[
        int | None, Option(min=8, max=4096, help="With --images: the side at which to compare.")
    ] = None,
    json: Json = False,
    reference_field: Fields = None,
    candidate_field: Fields = None,
    candidate_encoding: Annotated[str | None, Option(help="Where it is another.")] = None,
    question: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="Of a file that answers several questions: the one to score."),
    ] = None,
    scores: Annotated[
        str | None,
        Option(help="Of bleu, meteor, rouge_l, cider, clipscore, refclipscore and chair: a,b."),
    ] = None,
    photos: Annotated[Path | None, Option(help="For CLIPScore: the photos' folder.")] = None,
    clip_model: Annotated[str | None, Option(help="For CLIPScore: any CLIP or SigLIP.")] = None,
    instances: Annotated[
        list[Path] | None, Option(help="For CHAIR: COCO's instance file; repeat it for more.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also score by a column, or by category.")
    ] = None,
    per_photo: PerPhoto = None,
    device: Device = "auto",
) -> None:
    """Score captions or stories against references, or pictures against real ones.

    With `--scores clipscore`, one file is enough: the candidates.
    """
    if images:
        from tuwen.metrics.picture_folders import score_folders

        require(
            not (subset or stories or scores or by or per_photo),
            "--subset, --stories, --scores, --by and --per-photo are for texts, not --images.",
        )
        if not candidates:
            raise UserError("Give two folders of pictures: the real, then the generated.")
        return _print(score_folders(references, candidates, network, weights, size), json)
    require(
        network == "inception" and not (weights or size),
        "--network, --weights and --size need --images.",
    )
    if per_photo:
        _require_free(per_photo)
    from tuwen.metrics.score_files import score_files

    found = score_files(
        references if candidates else None,
        candidates or references,
        tokenizer,
        subset,
        encoding,
        meteor,
        stories,
        reference_fields=_named(reference_field),
        candidate_fields=_named(candidate_field),
        candidate_encoding=candidate_encoding,
        question=question or None,
        scores=scores.split(",") if scores else (),
        photos=photos,
        clip_model=clip_model,
        instances=instances or (),
        by=by or (),
        device=device,
    )
    _print(found, json, per_photo)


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
    regions: Regions = None,
    config_dir: ConfigDir = None,
    prompt: Prompt = None,
    tiling: Tiling = None,
    per_photo: PerPhoto = None,
    precision: Precision = None,
    device_map: DeviceMap = None,
) -> None:
    """Run a model over a dataset, and score it."""
    from tuwen.experiment.evaluate import evaluate_model

    if per_photo:
        _require_free(per_photo)
    more = (
        concepts,
        graphs,
        swap_concepts,
        regions,
        config_dir,
        prompt,
        tiling,
        precision,
        device_map,
    )
    found = evaluate_model(model, settings or [], split, out, device, allow_custom_code, *more)
    _print(found, json, per_photo)


def _named(options: list[str] | None) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for role, is_paired, name in (option.partition("=") for option in options or ()):
        require(is_paired, f"Give a field with its role, as in caption={role}.")
        named.setdefault(role, []).append(name)
    return named


def _require_free(per_photo: Path) -> None:
    require_suffix(per_photo, "--per-photo", [".jsonl", ""])
    require_new(per_photo, "--per-photo")


def _print(scores: Any, as_json: bool, per_photo: Path | None = None) -> None:
    from tuwen.reports.score_sheet import score_sheet

    print(json_line(scores.to_json()) if as_json else score_sheet(scores))
    if per_photo:
        require(scores.per_photo, "These scores are of the whole set, so there are none per photo.")
        scores.write_per_photo(per_photo, replace=False)
