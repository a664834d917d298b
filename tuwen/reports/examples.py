"""A few test outputs beside their photos, as rows for a dashboard."""

import random
from typing import Any

from PIL import Image, ImageOps

from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import Evaluation
from tuwen.pipelines.picture_evaluation import PictureEvaluation
from tuwen.pipelines.story_evaluation import StoryEvaluation
from tuwen.reports.attention_picture import draw_explanation
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.reports.story_report import scene_picture
from tuwen.vision.photos import load_photo
from tuwen.vision.pixel_cache import middle_square

Example = dict[str, str | float | Image.Image | None]
COUNT, THUMBNAIL = 16, 256


def examples_of(model: Any, evaluation: Any) -> list[Example]:
    """The same photos in every run, so that runs can be set side by side."""
    if isinstance(evaluation, PictureEvaluation):
        shown = zip(evaluation.prompts[:COUNT], evaluation.pictures, strict=False)
        return [
            {"prompt": text, "drawn": picture, "real": middle_square(record.picture, picture.width)}
            for (text, record), picture in shown
        ]
    if isinstance(evaluation, StoryEvaluation):
        return [_story(evaluation, row) for row in _some(len(evaluation.stories))]
    return [_caption(model, evaluation, row) for row in _some(len(evaluation.captions))]


def _some(count: int) -> list[int]:
    return random.Random(0).sample(range(count), min(COUNT, count))


def _caption(captioner: Captioner, evaluation: Evaluation, row: int) -> Example:
    record, caption = evaluation.records[row], evaluation.captions[row]
    why = captioner.explain(record.path, caption)
    return {
        "name": record.name,
        "photo": ImageOps.contain(load_photo(record.path, THUMBNAIL), (THUMBNAIL, THUMBNAIL)),
        "caption": caption.text,
        "references": "\n".join(record.captions),
        "cider": evaluation.scores.by_photo.get(record.name),
        **({"attention": draw_explanation(record.path, why)} if why.has_weights else {}),
    }


def _story(evaluation: StoryEvaluation, row: int) -> Example:
    sequence, story = evaluation.sequences[row], evaluation.stories[row]
    seen = zip(sequence.photos, story.scenes, strict=True)
    found = (scene_picture(photo.path, scene) for photo, scene in seen)
    photos = [ImageOps.pad(photo, (THUMBNAIL, THUMBNAIL)) for photo in found if photo]
    return {
        "name": sequence.id,
        "photos": contact_sheet(photos, [""] * len(photos)) if photos else None,
        "story": story.text,
        "concepts": " | ".join(", ".join(scene.concepts) for scene in story.scenes),
        "references": "\n".join(sequence.references),
        "cider": evaluation.scores.by_photo.get(sequence.id),
    }
