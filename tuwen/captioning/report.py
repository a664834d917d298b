"""A captioner's report.html, model card and dashboard examples."""

from pathlib import Path
from typing import Any

from PIL import Image

from tuwen.captioning.attention_picture import draw_explanation
from tuwen.captioning.evaluation import CaptionEvaluation
from tuwen.captioning.pipeline import Caption, Captioner
from tuwen.reports.examples import Example, example_rows
from tuwen.reports.rendering import choose_examples, data_url, render, write_run_page
from tuwen.vision.photos import load_thumbnail

PHOTOS_PER_GROUP, THUMBNAIL = 6, 320


def write_report(
    folder: Path,
    title: str,
    model: Captioner,
    evaluation: CaptionEvaluation,
    metrics: dict[str, Any],
) -> None:
    names = [record.name for record in evaluation.records]
    groups = {
        heading: [_card(model, evaluation, row, title) for row in rows]
        for heading, rows in choose_examples(names, evaluation.scores, PHOTOS_PER_GROUP).items()
    }
    write_run_page(
        folder, Path(__file__).parent / "templates/report.html", metrics, title=title, groups=groups
    )


def _card(
    captioner: Captioner, evaluation: CaptionEvaluation, row: int, name: str
) -> dict[str, Any]:
    example, record = caption_example(captioner, evaluation, row, name), evaluation.records[row]
    pictures = {key: data_url(v) for key, v in example.items() if isinstance(v, Image.Image)}
    return {"labels": None, "attention": None, **example, **pictures, "record": record}


def caption_card(
    name: str, model: Captioner, metrics: dict[str, Any], folder: str = "THIS_FOLDER"
) -> str:
    parts = model.summary()
    regions = " --regions FEATURES" * ("ready-made" in parts.get("backbone", ""))
    about = {"what": "An image captioner", "command": f"tuwen caption {folder} photo.jpg{regions}"}
    return render("model_card.md", name=name, parts=parts, metrics=metrics, **about)


def caption_examples(model: Captioner, evaluation: CaptionEvaluation) -> list[Example]:
    return [caption_example(model, evaluation, n) for n in example_rows(len(evaluation.records))]


def caption_example(
    captioner: Captioner, evaluation: CaptionEvaluation, row: int, name: str = ""
) -> Example:
    record, caption = evaluation.records[row], evaluation.captions[row]
    why = captioner.explain(record.path, caption)
    return {
        "name": record.name,
        "photo": load_thumbnail(record.path, THUMBNAIL),
        "caption": _marked(caption),
        **({"untuned": _marked(evaluation.untuned[row])} if evaluation.untuned else {}),
        "references": "\n".join(record.captions),
        "cider": evaluation.scores.by_photo.get(record.name),
        **({"attention": draw_explanation(record.path, why, name)} if why.has_weights else {}),
        **({} if why.labels is None else {"labels": ", ".join(why.labels) or "none"}),
    }


def _marked(caption: Caption) -> str:
    return caption.text + " [cut]" * caption.is_cut
