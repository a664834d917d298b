"""The Gradio page: a tab for each kind of model that there is."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency
from starlette.middleware import Middleware

from tuwen.console import note
from tuwen.data.stories import MAX_PHOTOS
from tuwen.errors import UserError, require, require_choice
from tuwen.painting.pipeline import MAX_PROMPT_CHARACTERS
from tuwen.ui.actions import Actions
from tuwen.ui.password import USER, RequirePassword, is_loopback, new_password
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.results import ResultFolders
from tuwen.ui.wording import LANGUAGES, wording

MAX_MEGABYTES, MAX_PICTURES, KEEP_SECONDS, LAYOUT_MS = 25, 16, 3600, 200
RESULT = {"interactive": False, "format": "png", "buttons": ["download", "fullscreen"]}
TEXT = {"interactive": False, "max_lines": 200, "autoscroll": False}
WHOLE = RESULT | {"object_fit": "contain", "allow_preview": False}
# In the order asked, so that the last request's result is the one that stays.
IN_TURN = {"concurrency_id": "models", "concurrency_limit": 1, "trigger_mode": "multiple"}
PRIVATE = {"api_visibility": "private"}
Choices = list[tuple[str, str]]  # each model's label and name


@contextmanager
def serving(
    folder: Path | None,
    language: str = "en",
    host: str = "127.0.0.1",
    port: int | None = None,
    share: bool = False,
    device: str = "auto",
    more: Sequence[str] = (),
) -> Iterator[str]:
    """Yields the page's address. Uploads and results go when it stops.

    If other machines can reach it, it asks for a new password, which is printed.
    """
    require_choice("--language", language := language.lower(), LANGUAGES)
    registry, words = ModelRegistry(folder, device, more), wording(language)
    password = new_password() if share or not is_loopback(host) else None
    guards = [Middleware(RequirePassword, password, words["no password"])] if password else []
    with TemporaryDirectory(prefix="tuwen-ui-") as uploads:
        # Gradio serves all that is in this folder, and by default every app shares it.
        os.environ["GRADIO_TEMP_DIR"] = uploads
        os.environ.pop("GRADIO_ALLOWED_PATHS", None)
        # Gradio calls itself at the start, which a proxy would not pass on.
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [direct, "localhost", host.strip("[]")]))
        page = _page(Actions(registry, words, ResultFolders(Path(uploads, "results"))), language)
        try:
            _, local, shared = page.launch(
                server_name=host,
                server_port=port,
                share=share,
                app_kwargs={"middleware": guards},
                max_file_size=f"{MAX_MEGABYTES}mb",
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                css_paths=Path(__file__).with_suffix(".css"),
                head=_script(words=words, megabytes=MAX_MEGABYTES),
                footer_links=[],
                ssr_mode=False,
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError:  # whose advice is for Gradio's own settings
            raise UserError(words["busy port"].format(address=f"{host}:{port or 7860}")) from None
        try:
            require(shared or not share, words["not shared"])
            if password:
                note(words["password"].format(user=USER, password=password))
            yield shared or local
        finally:
            page.close(verbose=False)


def _script(**settings: object) -> str:
    code = Path(__file__).with_suffix(".js").read_text("utf-8")
    return f"<script>{{const settings = {json.dumps(settings)};\n{code}}}</script>"


def _page(actions: Actions, language: str) -> gr.Blocks:
    tabs = {"captioner": _captions, "storyteller": _stories, "painter": _pictures}
    lifetime = (KEEP_SECONDS, KEEP_SECONDS)
    with gr.Blocks(title="tuwen 图文", analytics_enabled=False, delete_cache=lifetime) as page:
        gr.Markdown("# tuwen 图文")
        for kind, fill in tabs.items():
            # The first is chosen: en or zh, whichever the page speaks.
            if names := sorted(actions.registry.folders[kind], key=lambda name: name != language):
                with gr.Tab(actions.words[kind]), gr.Row():
                    fill(actions, actions.words, [_choice(actions, kind, name) for name in names])
    return page


def _choice(actions: Actions, kind: str, name: str) -> tuple[str, str]:
    is_english = actions.registry.is_english_only(kind, name)
    return name + actions.words["english only"] * is_english, name


def _captions(actions: Actions, words: dict[str, str], names: Choices) -> None:
    with gr.Column(scale=1):
        models = gr.Dropdown(names, value=[names[0][1]], multiselect=True, label=words["models"])
        # A file, not an image: our loader reads more formats, and says what is wrong. A full
        # one ignores a drop, so the visible one hands its photo on at once.
        drop = gr.File(label=words["photo"].format(megabytes=MAX_MEGABYTES), height=160)
        photo = gr.File(visible=False)
        button = gr.Button(words["caption it"], variant="primary")
    with gr.Column(scale=2):
        captions = gr.Textbox(label=words["captions"], elem_id="captions", **TEXT)
        shown = gr.Image(show_label=False, elem_id="photo", height=280, **RESULT)
        sheets = gr.Image(label=words["attention"], elem_id="attention", visible=False, **RESULT)
    taken = drop.upload(
        lambda file: (None, file), drop, [drop, photo], trigger_mode="multiple", **PRIVATE
    )
    work = actions.caption, [models, photo], [shown, captions, sheets]
    _reveal(button.click(*work, **IN_TURN), captions, shown, sheets)
    _reveal(taken.success(*work, **IN_TURN, **PRIVATE), captions, shown, sheets)


def _stories(actions: Actions, words: dict[str, str], names: Choices) -> None:
    with gr.Column(scale=1):
        model = gr.Dropdown(names, value=names[0][1], label=words["model"])
        label = words["album"].format(most=MAX_PHOTOS)
        album = gr.File(label=label, file_count="multiple", allow_reordering=True)
        order = gr.Gallery(label=words["order"], elem_id="order", visible=False, **WHOLE)
        seed, button = _seed(words), gr.Button(words["tell it"], variant="primary")
    with gr.Column(scale=2):
        story = gr.Textbox(label=words["story"], elem_id="story", **TEXT)
        scenes = gr.Gallery(label=words["scenes"], elem_id="scenes", **WHOLE)
    _clear_on_failure(album.change(actions.arrange, album, order, **PRIVATE), order)
    told = button.click(actions.tell, [model, album, seed], [story, scenes], **IN_TURN)
    _reveal(told, story, scenes)


def _pictures(actions: Actions, words: dict[str, str], names: Choices) -> None:
    with gr.Column(scale=1):
        model = gr.Dropdown(names, value=names[0][1], label=words["model"])
        prompt = gr.Textbox(label=words["prompt"], max_length=MAX_PROMPT_CHARACTERS)
        if "birds" in dict(names).values():
            examples = words["bird prompts"].split("|")
            gr.Examples(examples, prompt, label=words["examples"], api_visibility="private")
        count = gr.Slider(1, MAX_PICTURES, value=4, step=1, precision=0, label=words["count"])
        seed, button = _seed(words), gr.Button(words["draw it"], variant="primary")
    with gr.Column(scale=2):
        pictures = gr.Gallery(label=words["pictures"], elem_id="pictures", **RESULT)
    triggers = [button.click, prompt.submit]
    drawn = gr.on(triggers, actions.draw, [model, prompt, count, seed], pictures, **IN_TURN)
    _reveal(drawn, pictures)


def _clear_on_failure(work: Dependency, *results: Component) -> None:
    """An earlier request's results would pass for those of this one."""
    nothing = json.dumps([None] * len(results))
    work.failure(None, outputs=results, js=f"() => {nothing}", **PRIVATE)


def _reveal(work: Dependency, result: Component, *others: Component) -> None:
    """On a phone, results are below the controls."""
    _clear_on_failure(work, result, *others)
    scroll = f"document.getElementById('{result.elem_id}').scrollIntoView({{block: 'nearest'}})"
    work.success(None, js=f"() => {{ setTimeout(() => {scroll}, {LAYOUT_MS}) }}", **PRIVATE)


def _seed(words: dict[str, str]) -> gr.Number:
    return gr.Number(0, label=words["seed"], precision=0)
