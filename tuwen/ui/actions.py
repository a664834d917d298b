"""What the page's buttons do."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from tuwen.captioning.attention_picture import draw_explanation
from tuwen.captioning.pipeline import Captioner, Explanation
from tuwen.console import note
from tuwen.data.stories import MAX_PHOTOS
from tuwen.errors import UserError
from tuwen.painting.outputs import NAME_CHARACTERS, save_picture
from tuwen.painting.pipeline import MAX_SEED, Painter
from tuwen.reports.rendering import data_url
from tuwen.storage.files import DISK_FULL
from tuwen.storage.model_hub import download_listener
from tuwen.storage.pictures import save_new_png
from tuwen.storytelling.pipeline import Storyteller
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.results import ResultFolders
from tuwen.ui.views import View, attention_view, pictures_view, scenes_view
from tuwen.vision.photos import MISSING, BadPhotoError, load_thumbnail

PREVIEW = 512


@dataclass
class Actions:
    """A photo is the path of an upload, and an empty prompt keeps the model's own."""

    registry: ModelRegistry
    words: dict[str, str]
    uploads: Path
    results: ResultFolders

    def preview(self, photo: str) -> dict[str, str]:
        """A picture that any browser shows, or why the file is no photo."""
        try:
            return {"picture": data_url(load_thumbnail(self._uploaded(photo), PREVIEW))}
        except BadPhotoError as error:
            return {"reason": self._reason(error)}

    def caption(self, names: list[str], photos: list[str], prompt: str) -> tuple[str, View]:
        with self._explained(), self.results.new() as folder:
            (photo,) = self._album(photos, most=1)
            found, stem = self._explanations(names, photo, prompt), photo.stem[:NAME_CHARACTERS]
            sheets = {
                name: save_new_png(draw_explanation(photo, why, name), folder, f"{stem}-attention")
                for name, why in found.items()
                if why.has_weights
            }
            return self._captions(found), attention_view(self.words, photo, found, sheets)

    def caption_upload(self, names: list[str], photo: dict[str, object]) -> tuple[str, str]:
        """For programs: the photo's name and its caption."""
        with self._explained():
            path = self._uploaded(str(photo["path"]))
            return path.name, self._captions(self._explanations(names, path, ""))

    def tell(self, name: str, album: list[str], seed: int | None, prompt: str) -> tuple[str, View]:
        with self._explained():
            photos, seed = self._album(album, MAX_PHOTOS), self._seed(seed)
            previews = [load_thumbnail(photo, PREVIEW) for photo in photos]
            teller: Storyteller = self._open("storyteller", name, prompt)
            story = teller.story(photos, seed)
            told = [self._marked(text, n in story.cut) for n, text in enumerate(story.sentences)]
            scenes = scenes_view(self.words, previews, told)
            return self._marked(story.text, bool(story.cut)), scenes

    def draw(self, name: str, prompt: str, count: int, seed: int | None) -> View:
        with self._explained(), self.results.new() as folder:
            self._require((prompt or "").strip(), "no prompt")
            painter: Painter = self._open("painter", name)
            words = dict(painter.words(prompt))
            self._require(any(words.values()), "no known word")
            pictures = painter.draw(prompt, seed=self._seed(seed, count), count=count)
            unknown = [word for word, is_known in words.items() if not is_known]
            self._warn({"unknown words": unknown, "unread words": painter.unread_words(prompt)})
            files = [save_picture(each, folder) for each in pictures]
            return pictures_view(self.words, pictures, files)

    def _open(self, kind: str, name: str, prompt: str = "") -> Any:
        model = self.registry.open(kind, name, prompt)
        gr.Success(html.escape(name))  # which takes the notice of a download off the page
        return model

    def _explanations(self, names: list[str], photo: Path, prompt: str) -> dict[str, Explanation]:
        self._require(names, "no model")
        found = {}
        for name in names:
            captioner: Captioner = self._open("captioner", name, prompt)
            found[name] = captioner.explain(photo)
        return found

    def _captions(self, found: dict[str, Explanation]) -> str:
        return "\n".join(
            f"{name}: " * (len(found) > 1) + self._marked(why.caption.text, why.caption.is_cut)
            for name, why in found.items()
        )

    def _marked(self, text: str, is_cut: bool) -> str:
        return text + self.words["cut"] * is_cut

    def _warn(self, lists: dict[str, list[str]]) -> None:
        lines = [self.words[key].format(words=", ".join(w)) for key, w in lists.items() if w]
        if lines:
            gr.Warning(html.escape("\n".join(lines)))

    def _album(self, photos: list[str], most: int) -> list[Path]:
        self._require(photos, "no photo")
        self._require(len(photos) <= most, "many photos", most=most)
        return [*map(self._uploaded, photos)]

    def _uploaded(self, photo: str) -> Path:
        """The browser names the file, so any other on this machine counts as missing."""
        if not (path := Path(photo).resolve()).is_relative_to(self.uploads.resolve()):
            raise BadPhotoError(photo, MISSING)
        return path

    def _seed(self, seed: int | None, count: int = 1) -> int:
        most = MAX_SEED - count + 1
        self._require(0 <= (seed or 0) <= most, "bad seed", most=most)
        return seed or 0

    def _require(self, condition: object, message: str, **values: object) -> None:
        if not condition:
            raise self._error(message, **values)

    def _error(self, message: str, **values: object) -> Exception:
        text = html.escape(self.words[message].format(**values))  # Gradio shows it as HTML
        return gr.Error(text, print_exception=message == "unexpected")

    def _reason(self, error: BadPhotoError) -> str:
        return self.words.get(error.kind, error.reason)

    def _announce(self, name: str, megabytes: int) -> None:
        gr.Info(html.escape(self.words["download"].format(name=name, megabytes=megabytes)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        before = download_listener.set(self._announce)
        try:
            yield
        except gr.Error:
            raise
        except BadPhotoError as error:
            name = Path(str(error.path)).name
            raise self._error("bad photo", name=name, reason=self._reason(error)) from None
        except UserError as error:
            note(str(error))
            raise self._error("failure", reason=error) from None
        except Exception as error:
            if not (isinstance(error, OSError) and error.errno in DISK_FULL):
                raise self._error("unexpected") from error
            note(str(error))
            raise self._error("full disk") from None
        finally:
            download_listener.reset(before)
