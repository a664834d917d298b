"""A GAN's report.html."""

from pathlib import Path
from typing import Any

from PIL import Image

from tuwen.metrics.titles import PICTURE_TITLES
from tuwen.painting.evaluation import PictureEvaluation
from tuwen.painting.pipeline import Painter
from tuwen.reports.rendering import data_url, write_run_page
from tuwen.vision.pixel_cache import middle_square

TEMPLATES = Path(__file__).with_name("templates")
SHEETS, PROMPTS, SEEDS, WITH_NEAREST, EXTREMES = 7, 12, 5, 6, 8


def write_picture_report(
    folder: Path, title: str, model: Painter, evaluation: PictureEvaluation, metrics: dict[str, Any]
) -> None:
    files, sheets = sorted(folder.glob("samples/epoch-*.png")), {}
    for file in [files[n * (len(files) - 1) // (SHEETS - 1)] for n in range(SHEETS) if files]:
        with Image.open(file) as sheet:
            sheets[int(file.stem.removeprefix("epoch-"))] = data_url(sheet)
    rows = [_row(evaluation, n) for n in range(min(PROMPTS, len(evaluation.pictures)))]
    values = {"title": title, "score_titles": PICTURE_TITLES, "sheets": sheets, "rows": rows}
    write_run_page(
        folder, TEMPLATES / "report.html", metrics, extremes=_extremes(evaluation), **values
    )


def _extremes(evaluation: PictureEvaluation) -> dict[str, list[dict[str, Any]]]:
    def shown(seed: int) -> dict[str, Any]:
        (picture,) = evaluation.painter.sample([text := evaluation.prompts[seed].text], [seed])
        return {"text": text, "seed": seed, "picture": data_url(picture, "png")}

    ranked = sorted(range(len(evaluation.distances)), key=evaluation.distances.__getitem__)
    few = min(EXTREMES, len(ranked) // 2)
    return {"Best": [*map(shown, ranked[:few])], "Worst": [*map(shown, ranked[::-1][:few])]}


def _row(evaluation: PictureEvaluation, number: int) -> dict[str, Any]:
    (text, record), first = evaluation.prompts[number], evaluation.pictures[number]
    more = evaluation.painter.sample([text] * (SEEDS - 1), range(number + 1, number + SEEDS))
    photos = {"its photo": record}
    if evaluation.nearest and number < WITH_NEAREST:
        photos["nearest"] = evaluation.nearest(first)
    shown = {f"seed {n}": picture for n, picture in enumerate([first, *more], start=number)}
    shown |= {name: middle_square(each.picture, first.width) for name, each in photos.items()}
    return {"text": text, "pictures": {name: data_url(p, "png") for name, p in shown.items()}}
