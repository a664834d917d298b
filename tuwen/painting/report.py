"""A GAN's report.html."""

from pathlib import Path
from typing import Any

from PIL import Image

from tuwen.metrics.titles import PICTURE_TITLES
from tuwen.painting.evaluation import PictureEvaluation
from tuwen.reports.rendering import data_url, write_run_page
from tuwen.vision.pixel_cache import middle_square

TEMPLATES = Path(__file__).with_name("templates")
SHEETS, PAIRS = 7, 20


def write_picture_report(
    folder: Path, title: str, evaluation: PictureEvaluation, metrics: dict[str, Any]
) -> None:
    files, sheets = sorted(folder.glob("samples/epoch-*.png")), {}
    for file in [files[n * (len(files) - 1) // (SHEETS - 1)] for n in range(SHEETS) if files]:
        with Image.open(file) as sheet:
            sheets[int(file.stem.removeprefix("epoch-"))] = data_url(sheet)
    pairs = [
        (
            text,
            data_url(picture, "png"),
            data_url(middle_square(record.picture, picture.width), "png"),
        )
        for (text, record), picture in zip(
            evaluation.prompts[:PAIRS], evaluation.pictures, strict=False
        )
    ]
    values = {"title": title, "score_titles": PICTURE_TITLES, "sheets": sheets, "pairs": pairs}
    write_run_page(folder, TEMPLATES / "report.html", metrics, **values)
