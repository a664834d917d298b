"""A storyteller's report.html: each photo with its boxes, graph, concepts and sentence."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from tuwen.metrics.diversity import DIVERSITY_TITLES
from tuwen.metrics.stories import human_diversity
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.reports.examples import Example, example_rows
from tuwen.reports.fonts import picture_font
from tuwen.reports.rendering import choose_examples, data_url, render, write_run_page
from tuwen.storage.files import Json
from tuwen.storytelling.evaluation import StoryEvaluation
from tuwen.storytelling.pipeline import Storyteller
from tuwen.storytelling.scene import Scene
from tuwen.vision.photos import BadPhotoError, load_thumbnail

STORIES_PER_GROUP, THUMBNAIL = 3, 400
BOX_COLOUR, EDGE_COLOUR = "#ffd43b", "#22b8cf"


def write_story_report(
    folder: Path, title: str, model: Storyteller, evaluation: StoryEvaluation, metrics: Json
) -> None:
    scores, names = evaluation.scores, [sequence.id for sequence in evaluation.sequences]
    groups = {
        heading: [_card(evaluation, row) for row in rows]
        for heading, rows in choose_examples(names, scores, STORIES_PER_GROUP).items()
    }
    figures = {"the model": scores.values, "the references": human_diversity(scores)}
    write_run_page(
        folder,
        Path(__file__).parent / "templates/report.html",
        metrics,
        title=title,
        groups=groups,
        figures=figures,
        diversity_titles=DIVERSITY_TITLES,
    )


def story_card(name: str, model: Storyteller, metrics: Json, folder: str = "THIS_FOLDER") -> str:
    about = {"what": "A visual storyteller", "command": f"tuwen story {folder} a.jpg b.jpg"}
    return render("model_card.md", name=name, parts=model.parts(), metrics=metrics, **about)


def _card(evaluation: StoryEvaluation, row: int) -> dict[str, object]:
    sequence, story = evaluation.sequences[row], evaluation.stories[row]
    steps = zip(sequence.photos, story.scenes, story.sentences, strict=True)
    return {
        "sequence": sequence,
        "cider": evaluation.scores.by_photo.get(sequence.id),
        "photos": [
            {
                "name": photo.name,
                "picture": (picture := scene_picture(photo.path, scene)) and data_url(picture),
                "scene": scene,
                "sentence": sentence,
                "description": story.descriptions and story.descriptions[number],
                "is_cut": number in story.cut,
            }
            for number, (photo, scene, sentence) in enumerate(steps)
        ],
    }


def story_examples(model: Storyteller, evaluation: StoryEvaluation) -> list[Example]:
    return [_example(evaluation, row) for row in example_rows(len(evaluation.stories))]


def _example(evaluation: StoryEvaluation, row: int) -> Example:
    sequence, story = evaluation.sequences[row], evaluation.stories[row]
    found = map(scene_picture, (photo.path for photo in sequence.photos), story.scenes)
    photos = [ImageOps.pad(photo, (THUMBNAIL, THUMBNAIL)) for photo in found if photo]
    return {
        "name": sequence.id,
        "photos": contact_sheet(photos, [""] * len(photos)) if photos else None,
        "story": story.text + " [cut]" * bool(story.cut),
        "concepts": " | ".join(", ".join(scene.concepts) for scene in story.scenes),
        "references": "\n".join(sequence.references),
        "cider": evaluation.scores.by_photo.get(sequence.id),
    }


def scene_picture(path: Path, scene: Scene) -> Image.Image | None:
    """A thumbnail with the scene's boxes and relations drawn on it."""
    try:
        image = load_thumbnail(path, THUMBNAIL)
    except BadPhotoError:  # a model that reads concepts alone needs no photos
        return None
    canvas, font = ImageDraw.Draw(image), picture_font(16)
    boxes = [
        [x * side for x, side in zip(box, image.size * 2, strict=True)] for _, box in scene.regions
    ]
    centres = [((left + right) / 2, (top + bottom) / 2) for left, top, right, bottom in boxes]
    for subject, _, thing in scene.relations:
        canvas.line([centres[subject], centres[thing]], EDGE_COLOUR, 2)
    for box in boxes:
        canvas.rectangle(box, outline=BOX_COLOUR, width=2)
    for number, (box, region) in enumerate(zip(boxes, scene.regions, strict=True), start=1):
        corner, label = (box[0] + 3, box[1]), f"{region.label} {number}"
        canvas.text(corner, label, BOX_COLOUR, font, stroke_width=2, stroke_fill="black")
    return image
