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
from tuwen.captioning.pipeline import Captioner
from tuwen.console import note
from tuwen.data.stories import MAX_PHOTOS
from tuwen.errors import UserError
from tuwen.painting.outputs import NAME_CHARACTERS, save_picture
from tuwen.painting.pipeline import MAX_SEED, Painter
from tuwen.storage.files import DISK_FULL
from tuwen.storage.model_hub import download_listener
from tuwen.storage.pictures import save_new_png
from tuwen.storytelling.pipeline import Storyteller
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.results import ResultFolders
from tuwen.vision.photos import BadPhotoError, load_thumbnail

PREVIEW, THUMBNAIL = 512, 128
Gallery = list[tuple[Path, str]]


@dataclass
class Actions:
    registry: ModelRegistry
    words: dict[str, str]
    results: ResultFolders

    def caption(self, names: list[str], photo: str | None) -> tuple[Path, str, gr.Image]:
        with self._explained(), self.results.new() as folder:
            self._require(names, "no model")
            self._require(photo, "no photo")
            preview, lines, sheets = _preview(str(photo), PREVIEW, folder), [], []
            for name in names:
                captioner: Captioner = self.registry.open("captioner", name)
                found = captioner.explain(str(photo))
                text = found.caption.text + " [cut]" * found.caption.is_cut
                lines.append(f"{name}: " * (len(names) > 1) + text)
                if found.has_weights:
                    sheets.append(draw_explanation(str(photo), found, name))
            stem = f"{preview.stem}-attention"
            attention = save_new_png(_stacked(sheets), folder, stem) if sheets else None
            return preview, "\n".join(lines), gr.Image(attention, visible=bool(sheets))

    def arrange(self, album: list[str] | None) -> gr.Gallery:
        with self._explained(), self.results.new() as folder:
            photos = enumerate(self._album(album or []), start=1)
            shown = [(_preview(photo, THUMBNAIL, folder), str(number)) for number, photo in photos]
            return gr.Gallery(shown, visible=bool(shown))

    def tell(self, name: str, album: list[str] | None, seed: int | None) -> tuple[str, Gallery]:
        with self._explained(), self.results.new() as folder:
            self._require(photos := self._album(album or []), "no photo")
            previews = [_preview(photo, PREVIEW, folder) for photo in photos]
            teller: Storyteller = self.registry.open("storyteller", name)
            story = teller.story(photos, self._seed(seed))
            told = [text + " [cut]" * (n in story.cut) for n, text in enumerate(story.sentences)]
            return story.text + " [cut]" * bool(story.cut), list(zip(previews, told, strict=True))

    def draw(self, name: str, prompt: str, count: int, seed: int | None) -> Gallery:
        with self._explained(), self.results.new() as folder:
            self._require((prompt or "").strip(), "no prompt")
            painter: Painter = self.registry.open("painter", name)
            words = dict(painter.words(prompt))
            self._require(any(words.values()), "no known word")
            pictures = painter.draw(prompt, seed=self._seed(seed, count), count=count)
            self._warn("unknown words", [word for word, is_known in words.items() if not is_known])
            self._warn("unread words", painter.unread_words(prompt))
            return [
                (save_picture(each, folder), f"{self.words['seed']} {each.info['seed']}")
                for each in pictures
            ]

    def _warn(self, message: str, words: list[str]) -> None:
        if words:
            gr.Warning(html.escape(self.words[message].format(words=", ".join(words))))

    def _album(self, photos: list[str]) -> list[str]:
        self._require(len(photos) <= MAX_PHOTOS, "many photos", most=MAX_PHOTOS)
        return photos

    def _seed(self, seed: int | None, count: int = 1) -> int:
        most = MAX_SEED - count + 1
        self._require(0 <= (seed or 0) <= most, "bad seed", most=most)
        return seed or 0

    def _require(self, condition: object, message: str, **values: object) -> None:
        if not condition:
            raise self._error(message, **values)

    def _error(self, message: str, **values: object) -> Exception:
        text = html.escape(self.words[message].format(**values))  # Gradio shows it as HTML
        return gr.Error(text, print_exception=False)

    def _announce(self, name: str, megabytes: int) -> None:
        text = self.words["download"].format(name=name, megabytes=megabytes)
        gr.Info(html.escape(text), duration=None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        before = download_listener.set(self._announce)
        try:
            yield
        except BadPhotoError as error:
            name, reason = Path(str(error.path)).name, self.words.get(error.kind, error.reason)
            raise self._error("bad photo", name=name, reason=reason) from None
        except UserError as error:
            note(str(error))
            raise self._error("failure", reason=error) from None
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            note(str(error))
            raise self._error("full disk") from None
        finally:
            download_listener.reset(before)


def _preview(photo: str, size: int, folder: Path) -> Path:
    thumbnail = load_thumbnail(photo, size)
    thumbnail.info.clear()  # the camera's, which is not text
    return save_new_png(thumbnail, folder, Path(photo).stem[:NAME_CHARACTERS])


def _stacked(sheets: list[Image.Image]) -> Image.Image:
    """They are equally wide. A gallery would crop them to squares."""
    return Image.fromarray(np.vstack([np.asarray(each) for each in sheets]))
