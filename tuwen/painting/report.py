"""A painter's report.html."""

from pathlib import Path
from typing import Any

from PIL import Image

from tuwen.metrics.titles import TITLES
from tuwen.painting.evaluation import MARKS, PictureEvaluation, at_size
from tuwen.reports.rendering import data_url, write_run_page
from tuwen.vision.pixel_cache import middle_square

TEMPLATES = Path(__file__).with_name("templates")
SHEETS, PROMPTS, WITH_NEAREST, EXTREMES, MAX_SIDE = 7, 12, 6, 8, 256


def write_picture_report(
    folder: Path, title: str, evaluation: PictureEvaluation, metrics: dict[str, Any], seeds: int
) -> None:
    files, sheets = sorted(folder.glob("samples/epoch-*.png")), {}
    for file in [files[n * (len(files) - 1) // (SHEETS - 1)] for n in range(SHEETS) if files]:
        with Image.open(file) as sheet:
            sheets[int(file.stem.removeprefix("epoch-"))] = data_url(sheet)
    rows = [_row(evaluation, n, seeds) for n in range(min(PROMPTS, len(evaluation.pictures)))]
    values = {"title": title, "score_titles": TITLES, "sheets": sheets, "rows": rows}
    values |= {"marks": dict(MARKS.values()), "extremes": _extremes(evaluation)}
    write_run_page(folder, TEMPLATES / "report.html", metrics, seeds=seeds, **values)


def _extremes(evaluation: PictureEvaluation) -> dict[str, list[dict[str, Any]]]:
    def shown(seed: int) -> dict[str, Any]:
        (picture,) = evaluation.painter.sample([text := evaluation.prompts[seed].text], [seed])
        return {"text": text, "label": _label(picture, seed), "picture": _url(evaluation, picture)}

    ranked = sorted(range(len(evaluation.distances)), key=evaluation.distances.__getitem__)
    few = min(EXTREMES, len(ranked) // 2)
    return {"Best": [*map(shown, ranked[:few])], "Worst": [*map(shown, ranked[::-1][:few])]}


def _row(evaluation: PictureEvaluation, number: int, seeds: int) -> dict[str, Any]:
    (text, record), first = evaluation.prompts[number], evaluation.pictures[number]
    others = range(number + 1, number + seeds)
    drawn = [first, *evaluation.painter.sample([text] * len(others), others)]
    photos = {"its photo": record}
    if evaluation.nearest and number < WITH_NEAREST:
        photos["nearest"] = evaluation.nearest(*at_size([first], evaluation.size))
    shown = {_label(picture, n): picture for n, picture in enumerate(drawn, start=number)}
    shown |= {name: middle_square(each.picture, evaluation.size) for name, each in photos.items()}
    return {"text": text, "pictures": {name: _url(evaluation, p) for name, p in shown.items()}}


def _label(picture: Image.Image, seed: int) -> str:
    """Another system's picture has its prompt in `info`, and may have no seed."""
    own = picture.info.get("seed") if "prompt" in picture.info else seed
    return "drawn" if own is None else f"seed {own}"


def _url(evaluation: PictureEvaluation, picture: Image.Image) -> str:
    """As it was scored, and small enough for a page of many."""
    return data_url(next(at_size([picture], min(evaluation.size, MAX_SIDE))), "png")
