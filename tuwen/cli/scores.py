"""`tuwen score` and `tuwen evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tuwen.cli import options
from tuwen.errors import UserError, require
from tuwen.storage.files import json_line, require_new, require_suffix

if TYPE_CHECKING:
    from tuwen.metrics.scores import Scores

PerPhoto = Annotated[Path | None, Option(help="A new file, for each photo's scores as JSON lines.")]


def score(
    references: Annotated[
        Path, Argument(help="COCO annotations, an id -> captions map, or a table.")
    ],
    candidates: Annotated[
        Path | None, Argument(help="COCO results, such a map, or predictions.jsonl.")
    ] = None,
    tokenizer: options.Tokenizer = "auto",
    subset: options.Subset = False,
    stories: Annotated[
        bool, Option("--stories", help="Add Distinct-n and other diversity figures.")
    ] = False,
    meteor: Annotated[bool, Option(help="METEOR needs Java, and about ten seconds.")] = True,
    encoding: Annotated[
        str, Option(help="Your files' encoding. tuwen's own outputs are UTF-8.")
    ] = "utf-8",
    images: Annotated[
        bool, Option("--images", help="Compare two folders of pictures: real, then generated.")
    ] = False,
    network: Annotated[str, Option(help="With --images: inception or dinov2.")] = "inception",
    weights: Annotated[Path | None, Option(help="With --images: Inception's, as a file.")] = None,
    size: Annotated[
        int | None, Option(min=8, max=4096, help="With --images: the side at which to compare.")
    ] = None,
    json: options.Json = False,
    reference_field: options.Fields = None,
    candidate_field: options.Fields = None,
    candidate_encoding: Annotated[str | None, Option(help="If it is not --encoding.")] = None,
    question: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="The question to score, if the file answers several."),
    ] = None,
    scores: Annotated[
        str | None,
        Option(
            help="A list such as bleu,meteor,rouge_l,cider,clipscore,refclipscore,chair; with "
            "--images, r_precision,clipscore."
        ),
    ] = None,
    photos: Annotated[Path | None, Option(help="For CLIPScore: the photos' folder.")] = None,
    clip_model: Annotated[str | None, Option(help="For CLIPScore: any CLIP or SigLIP.")] = None,
    r_precision_model: Annotated[str | None, Option(help="For R-precision: a SigLIP.")] = None,
    instances: Annotated[
        list[Path] | None, Option(help="For CHAIR: COCO's instance file; repeat it for more.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also score by a column, or by category.")
    ] = None,
    per_photo: PerPhoto = None,
    device: options.Device = "auto",
) -> None:
    """Score captions or stories against references, or pictures against real ones.

    With `--scores clipscore`, one file or folder is enough: the candidates.
    """
    _validate_per_photo(per_photo)
    if images:
        from tuwen.metrics.picture_folders import score_folders

        require(
            not (subset or stories or by or photos or instances or question or reference_field),
            "--subset, --stories, --by, --photos, --instances, --question and --reference-field "
            "are for texts, not --images.",
        )
        require(not per_photo or "clip" in (scores or "").lower(), "--per-photo needs CLIPScore.")
        found = score_folders(
            references if candidates else None,
            candidates or references,
            network,
            weights,
            size,
            scores=scores.split(",") if scores else (),
            clip_model=clip_model,
            r_precision_model=r_precision_model,
            encoding=candidate_encoding or encoding,
            fields=options.fields_by_role(candidate_field),
            device=device,
        )
        return _print(found, json, per_photo)
    require(
        network == "inception" and not (weights or size or r_precision_model),
        "--network, --weights, --size and --r-precision-model need --images.",
    )
    from tuwen.metrics.score_files import score_files

    found = score_files(
        references if candidates else None,
        candidates or references,
        tokenizer,
        subset,
        encoding,
        meteor,
        stories,
        reference_fields=options.fields_by_role(reference_field),
        candidate_fields=options.fields_by_role(candidate_field),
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
    model: options.Model,
    settings: Annotated[
        list[str] | None,
        Argument(
            help="Such as data=coco data.root=PATH search.beam_size=5; by default the run's data."
        ),
    ] = None,
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
    out: Annotated[Path | None, Option(help="A new folder for predictions and a report.")] = None,
    json: options.Json = False,
    device: options.Device = "auto",
    allow_custom_code: options.AllowCustomCode = False,
    concepts: options.Concepts = None,
    graphs: options.Graphs = None,
    swap_concepts: Annotated[
        bool,
        Option("--swap-concepts", help="A control: tell stories from another album's concepts."),
    ] = False,
    regions: options.Regions = None,
    config_dir: options.ConfigDir = None,
    prompt: options.Prompt = None,
    tiling: options.Tiling = None,
    per_photo: PerPhoto = None,
    precision: options.Precision = None,
    device_map: options.DeviceMap = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    size: options.Size = None,
    like: options.Like = None,
    images: Annotated[
        bool, Option("--images", help="MODEL is a folder of pictures with their prompts.")
    ] = False,
    subset: Annotated[
        bool, Option("--subset", help="With --images: they may be of any of the split's captions.")
    ] = False,
    encoding: Annotated[str, Option(help="With --images: that of the prompts.")] = "utf-8",
    candidate_field: options.Fields = None,
) -> None:
    """Run a model over a dataset, and score it; or score another system's pictures likewise."""
    from tuwen.experiment.evaluate import evaluate_model, evaluate_outputs

    _validate_per_photo(per_photo)
    given: dict[str, Any] = {"concepts": concepts, "graphs": graphs, "regions": regions}
    given |= {"swap_concepts": swap_concepts, "prompt": prompt, "tiling": tiling}
    given |= {"precision": precision, "device_map": device_map}
    asked = {"steps": steps, "guidance": guidance, "size": size}
    sampling = {name: value for name, value in asked.items() if value is not None}
    arguments = settings or [], split, out, device, allow_custom_code, config_dir
    if images:
        from tuwen.metrics.picture_prompts import read_prompted_pictures
        from tuwen.painting.given import GivenPictures, GivenPicturesTask

        for name in [*sampling, *filter(given.get, given)]:
            raise UserError(f"--{name.replace('_', '-')} is for a model, not for --images.")
        fields = options.fields_by_role(candidate_field)
        read = read_prompted_pictures(path := Path(model).expanduser(), encoding, fields)
        pictures = GivenPictures(path, read, subset)
        found = evaluate_outputs(pictures, GivenPicturesTask, *arguments, like=like)
    else:
        require(
            encoding == "utf-8" and not (subset or candidate_field),
            "--subset, --encoding and --candidate-field need --images.",
        )
        found = evaluate_model(model, *arguments, like=like, sampling=sampling, **given)
    _print(found, json, per_photo)


def _validate_per_photo(file: Path | None) -> None:
    if file:
        require_suffix(file, "--per-photo", [".jsonl", ""])
        require_new(file, "--per-photo")


def _print(scores: "Scores", as_json: bool, per_photo: Path | None = None) -> None:
    from tuwen.reports.score_sheet import score_sheet

    print(json_line(scores.to_json()) if as_json else score_sheet(scores))
    if per_photo:
        require(scores.per_photo, "These scores are of the whole set, so there are none per photo.")
        scores.write_per_photo(per_photo, replace=False)
