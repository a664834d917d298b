"""`tuwen draw`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import tuwen
from tuwen.cli import options
from tuwen.console import note, progress
from tuwen.errors import require
from tuwen.storage.files import json_line, require_folder

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SHEET_SIZE = 400


def draw(
    model: options.Model,
    prompts: Annotated[list[str] | None, Argument(help="What to draw, each in quotes.")] = None,
    out: Annotated[Path, Option(help="The folder. No file in it is replaced.")] = Path("pictures"),
    seed: Annotated[int, Option(help="The first picture's seed; the others count up.")] = 0,
    count: Annotated[int, Option(help="Pictures of each prompt.")] = 1,
    truncation: Annotated[
        float | None, Option(help="A bound on the noise, such as 1.5: safer, less varied.")
    ] = None,
    file: Annotated[Path | None, Option(help="More prompts, one on each line.")] = None,
    encoding: Annotated[str, Option(help="The encoding of --file.")] = "utf-8",
    interpolate: Annotated[
        int | None, Option(metavar="STEPS", help="Go from the first prompt to the second.")
    ] = None,
    sheet: Annotated[bool, Option("--sheet", help="Also write one contact sheet.")] = False,
    json: options.Json = False,
    device: options.Device = "auto",
    allow_custom_code: options.AllowCustomCode = False,
    precision: options.Precision = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    size: options.Size = None,
) -> None:
    """Draw pictures from text."""
    from tuwen.painting.outputs import picture_line, read_prompts, save_picture
    from tuwen.reports.contact_sheet import contact_sheet
    from tuwen.storage.pictures import save_new_png

    require_folder(out, "--out", "PNG files")
    texts = [*(prompts or []), *(read_prompts(file, encoding) if file else [])]
    total, kept = count * (interpolate or len(texts)), []
    require(not sheet or total <= MAX_SHEET_SIZE, f"A sheet holds up to {MAX_SHEET_SIZE} pictures.")
    painter = tuwen.load(model, device, allow_custom_code, precision, kind="painter")
    painter = painter.with_sampling(steps, guidance, size)
    pictures = painter.pictures(texts, seed, count, truncation, interpolate)
    for picture in progress(pictures, "pictures", total, unit="picture"):
        path = save_picture(picture, out)
        print(json_line(picture_line(picture, path)) if json else path, flush=True)
        if sheet:
            kept.append(picture)
    if sheet:
        labels = [_label(picture) for picture in kept]
        note(f"Sheet: {save_new_png(contact_sheet(kept, labels), out, 'sheet')}")


def _label(picture: "Image") -> str:
    info = picture.info
    if info.get("towards"):
        return f"{float(info['share']):.0%} towards {info['towards']}"
    return f"Seed {info['seed']}: {info['prompt']}"
