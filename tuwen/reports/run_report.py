"""report.html: one page that needs no other file and no connection."""

import base64
import io
import random
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from tuwen.files import write_text
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import Evaluation
from tuwen.reports.attention_picture import draw_explanation
from tuwen.reports.curves import draw_curves
from tuwen.reports.fonts import web_font
from tuwen.reports.rendering import render
from tuwen.vision.photos import load_photo

PHOTOS_PER_GROUP, THUMBNAIL = 6, 320


def write_report(
    folder: Path, title: str, captioner: Captioner, evaluation: Evaluation, metrics: dict[str, Any]
) -> None:
    history = folder / "history.csv"
    values = {
        "title": title,
        "curves": _data_url(draw_curves(history), "png") if history.exists() else None,
        "groups": {
            name: [_card(captioner, evaluation, row) for row in rows]
            for name, rows in _choose_photos(evaluation).items()
        },
    }
    font = web_font(render("report.html", metrics, font=None, **values))
    write_text(folder / "report.html", render("report.html", metrics, font=font, **values))


def _choose_photos(evaluation: Evaluation) -> dict[str, list[int]]:
    cider, rows = evaluation.scores.by_photo, list(range(len(evaluation.records)))
    groups = {}
    if cider:
        rows.sort(key=lambda row: -cider[evaluation.records[row].name])
        count = min(PHOTOS_PER_GROUP, len(rows) // 2)
        groups = {"Best": rows[:count], "Worst": rows[::-1][:count]}
    return groups | {
        "Random": random.Random(0).sample(sorted(rows), min(PHOTOS_PER_GROUP, len(rows)))
    }


def _card(captioner: Captioner, evaluation: Evaluation, row: int) -> dict[str, Any]:
    record, caption = evaluation.records[row], evaluation.captions[row]
    why = captioner.explain(record.path, caption)
    photo = ImageOps.contain(load_photo(record.path, THUMBNAIL), (THUMBNAIL, THUMBNAIL))
    return {
        "record": record,
        "caption": caption.text,
        "cider": evaluation.scores.by_photo.get(record.name),
        "labels": why.labels,
        "photo": _data_url(photo, "jpeg"),
        "attention": why.has_weights and _data_url(draw_explanation(record.path, why), "jpeg"),
    }


def _data_url(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
