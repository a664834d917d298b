"""report.html: one page that needs no other file and no connection."""

from pathlib import Path
from typing import Any

from PIL import ImageOps

from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import Evaluation
from tuwen.reports.attention_picture import draw_explanation
from tuwen.reports.rendering import choose_examples, data_url, write_run_page
from tuwen.vision.photos import load_photo

PHOTOS_PER_GROUP, THUMBNAIL = 6, 320


def write_report(
    folder: Path, title: str, captioner: Captioner, evaluation: Evaluation, metrics: dict[str, Any]
) -> None:
    names = [record.name for record in evaluation.records]
    groups = {
        heading: [_card(captioner, evaluation, row) for row in rows]
        for heading, rows in choose_examples(names, evaluation.scores, PHOTOS_PER_GROUP).items()
    }
    write_run_page(folder, "report.html", metrics, title=title, groups=groups)


def _card(captioner: Captioner, evaluation: Evaluation, row: int) -> dict[str, Any]:
    record, caption = evaluation.records[row], evaluation.captions[row]
    why = captioner.explain(record.path, caption)
    photo = ImageOps.contain(load_photo(record.path, THUMBNAIL), (THUMBNAIL, THUMBNAIL))
    return {
        "record": record,
        "caption": caption.text,
        "cider": evaluation.scores.by_photo.get(record.name),
        "labels": why.labels,
        "photo": data_url(photo, "jpeg"),
        "attention": why.has_weights and data_url(draw_explanation(record.path, why), "jpeg"),
    }
