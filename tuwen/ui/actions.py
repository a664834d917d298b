"""What the page's buttons do."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gradio as gr
import numpy as np
from PIL import Image

from tuwen.captioning.attention_picture import draw_explanation
from tuwen.data.stories import MAX_PHOTOS
from tuwen.errors import UserError, require
from tuwen.ui.shelf import Shelf
from tuwen.vision.photos import BadPhotoError, load_photo

PREVIEW = 512
Gallery = list[tuple[Image.Image, str]]


@dataclass
class Actions:
    shelf: Shelf
    words: dict[str, str]

    def caption(self, names: list[str], photo: str | None) -> tuple[Image.Image, str, gr.Image]:
        with self._explained():
            require(names, self.words["no model"])
            require(photo, self.words["no photo"])
            preview, lines, sheets = _preview(str(photo)), [], []
            for name in names:
                found = self.shelf.open("captioner", name).explain(photo)
                lines.append(f"{name}: " * (len(names) > 1) + found.caption.text)
                if found.has_weights:
                    sheets.append(draw_explanation(str(photo), found))
            return preview, "\n".join(lines), gr.Image(_stacked(sheets), visible=bool(sheets))

    def tell(self, name: str, album: list[str] | None, seed: int | None) -> tuple[str, Gallery]:
        with self._explained():
            require(photos := album or [], self.words["no photo"])
            require(len(photos) <= MAX_PHOTOS, self.words["many photos"].format(most=MAX_PHOTOS))
            previews = [_preview(photo) for photo in photos]
            story = self.shelf.open("storyteller", name).story(photos, seed or 0)
            return story.text, list(zip(previews, story.sentences, strict=True))

    def draw(self, name: str, prompt: str, count: int, seed: int | None) -> Gallery:
        with self._explained():
            painter = self.shelf.open("painter", name)
            words = dict(painter.words(prompt))
            require(any(words.values()), self.words["no known word"])
            pictures = painter.draw(prompt, seed=seed or 0, count=count)
            if unknown := [word for word, is_known in words.items() if not is_known]:
                warning = self.words["unknown words"].format(words=", ".join(unknown))
                gr.Warning(html.escape(warning))
            return [(each, f"{self.words['seed']} {each.info['seed']}") for each in pictures]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            message = str(error)
            if isinstance(error, BadPhotoError):
                name = Path(str(error.path)).name
                message = self.words["bad photo"].format(name=name, reason=error.reason)
            # Gradio shows a message as HTML.
            raise gr.Error(html.escape(message), print_exception=False) from None


def _preview(photo: str) -> Image.Image:
    image = load_photo(photo, PREVIEW)
    image.thumbnail((PREVIEW, PREVIEW))
    return image


def _stacked(sheets: list[Image.Image]) -> Image.Image | None:
    """They are equally wide. A gallery would crop them to squares."""
    return Image.fromarray(np.vstack([np.asarray(each) for each in sheets])) if sheets else None
