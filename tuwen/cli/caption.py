"""`tuwen caption`."""

from itertools import tee
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tuwen.cli import options
from tuwen.cli.options import AllowCustomCode, Device, Json, Model
from tuwen.console import note, progress
from tuwen.errors import listing, require
from tuwen.files import json_line


def caption(
    context: Context,
    model: Model,
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    json: Json = False,
    explain: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw each word's attention into this folder.")
    ] = None,
    beam_size: options.BeamSize = None,
    n_best: options.NBest = None,
    length_penalty: options.LengthPenalty = None,
    max_length: options.MaxLength = None,
    no_repeat_ngram: options.NoRepeatNgram = None,
    sample: options.Sample = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = None,
    batch_size: Annotated[int, Option(min=1)] = 16,
    device: Device = "auto",
    precision: options.Precision = None,
    allow_custom_code: AllowCustomCode = False,
    consensus: options.Consensus = None,
    groups: options.Groups = None,
    diversity: options.Diversity = None,
    begin_with: options.BeginWith = None,
    must_include: options.MustInclude = None,
    must_exclude: options.MustExclude = None,
    regions: options.Regions = None,
) -> None:
    """Describe photos."""
    from tuwen.pipelines.photo_files import list_photos, readable
    from tuwen.pipelines.storage import load_model
    from tuwen.reports.attention_picture import save_explanation

    given = options.search_settings(context)
    captioner = load_model(model, device, allow_custom_code, precision, kind="captioner")
    if regions:
        captioner.read_regions(regions)
    listed, bad = list_photos(photos)
    paths, good = tee(readable(progress(listed, "captions", len(listed)), bad))
    for path, found in zip(
        paths, captioner.candidates(good, batch_size, seed, **given), strict=True
    ):
        if explain:
            note(f"Drew {save_explanation(path, captioner.explain(path, found[0]), explain)}")
        if json:
            others = [{"caption": each.text, "score": round(each.score, 4)} for each in found]
            line = {"image": str(path), "caption": found[0].text}
            print(json_line(line | ({"candidates": others} if len(found) > 1 else {})), flush=True)
        else:
            print(*(f"{path}\t{each.text}" for each in found), sep="\n", flush=True)
    require(not bad, f"{len(bad):,} could not be captioned:\n{listing(bad, 20)}")
