"""`tuwen caption`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tuwen
from tuwen.cli.options import AllowCustomCode, Device, Json, Model
from tuwen.console import note, progress
from tuwen.errors import listing, require
from tuwen.files import json_line


def _search(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Search (by default the model's own)")


def caption(
    model: Model,
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    json: Json = False,
    explain: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw each word's attention into this folder.")
    ] = None,
    beam_size: Annotated[int | None, _search("1 is greedy.")] = None,
    n_best: Annotated[int | None, _search("Captions for each photo.")] = None,
    length_penalty: Annotated[float | None, _search("Above 0 favours longer captions.")] = None,
    max_length: Annotated[int | None, _search("In words.")] = None,
    no_repeat_ngram: Annotated[int | None, _search("No run of this many words twice.")] = None,
    sample: Annotated[bool | None, _search("Draw words at random.")] = None,
    temperature: Annotated[float | None, _search("With --sample; lower is safer.")] = None,
    top_k: Annotated[int | None, _search("With --sample: only the k likeliest words.")] = None,
    top_p: Annotated[
        float | None, _search("With --sample: the likeliest, up to this mass.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**32 - 1, help="Makes sampling repeatable.")
    ] = None,
    batch_size: Annotated[int, Option(min=1)] = 16,
    device: Device = "auto",
    precision: Annotated[str | None, Option(help="The backbone's: float32 or bfloat16.")] = None,
    allow_custom_code: AllowCustomCode = False,
) -> None:
    """Describe photos."""
    from tuwen.pipelines.photo_files import gather_photos
    from tuwen.reports.attention_picture import save_explanation

    search = {
        "beam_size": beam_size,
        "n_best": n_best,
        "length_penalty": length_penalty,
        "max_length": max_length,
        "no_repeat_ngram": no_repeat_ngram,
        "sample": sample,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
    }
    given = {name: value for name, value in search.items() if value is not None}
    captioner = tuwen.load(model, device, allow_custom_code, precision)
    good, bad = gather_photos(photos)
    results = zip(good, captioner.candidates(good, batch_size, seed, **given), strict=True)
    for path, found in progress(results, "captions", len(good)):
        if explain:
            note(f"Drew {save_explanation(path, captioner.explain(path, found[0]), explain)}")
        if json:
            others = [{"caption": each.text, "score": round(each.score, 4)} for each in found]
            line = {"image": str(path), "caption": found[0].text}
            print(json_line(line | ({"candidates": others} if len(found) > 1 else {})), flush=True)
        else:
            print(*(f"{path}\t{each.text}" for each in found), sep="\n", flush=True)
    require(not bad, f"{len(bad):,} could not be captioned:\n{listing(bad, 20)}")
