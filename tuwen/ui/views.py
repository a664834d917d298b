"""Results that are pictures with words. As HTML, the words stay readable at any width."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

import gradio as gr
from PIL import Image

from tuwen.captioning.attention_picture import TILE, attention_tiles
from tuwen.captioning.pipeline import Explanation
from tuwen.reports.rendering import data_url, render

TEMPLATES = Path(__file__).with_name("templates")
Words = Mapping[str, str]


class View(TypedDict):
    html: str
    files: list[dict[str, object]]  # that it links to. Gradio deletes by age those that it is given


def view_component(elem_id: str) -> gr.HTML:
    template = "${value?.html ?? ''}"
    settings = {"js_on_load": None, "apply_default_css": False, "elem_classes": "result"}
    return gr.HTML(html_template=template, elem_id=elem_id, **settings)


def attention_view(
    words: Words, photo: Path, found: Mapping[str, Explanation], sheets: Mapping[str, Path]
) -> View:
    """`sheets` has the file to save for each model that has attention."""
    tiles = {name: attention_tiles(photo, found[name], TILE)[1:] for name in sheets}
    return _view("attention", sheets.values(), words=words, found=found, sheets=sheets, tiles=tiles)


def scenes_view(words: Words, photos: Sequence[Image.Image], sentences: Sequence[str]) -> View:
    return _view("scenes", [], words=words, scenes=zip(photos, sentences, strict=True))


def pictures_view(words: Words, pictures: Sequence[Image.Image], files: Sequence[Path]) -> View:
    width = max(picture.width for picture in pictures)
    drawn = zip(pictures, files, strict=True)
    return _view("pictures", files, words=words, drawn=drawn, width=width)


def _view(template: str, files: Iterable[Path], **values: object) -> View:
    html = render(TEMPLATES / f"{template}.html", data_url=data_url, address=_address, **values)
    return {"html": html, "files": [gr.FileData(path=str(file)).model_dump() for file in files]}


def _address(file: Path) -> str:
    return f"gradio_api/file={quote(file.as_posix())}"
