"""The Gradio page: a tab for each kind of model that there is."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import gradio as gr
from starlette.middleware import Middleware

from tuwen.console import note
from tuwen.errors import UserError, require, require_choice
from tuwen.ui.actions import Actions
from tuwen.ui.offers import offers
from tuwen.ui.password import USER, RequirePassword, is_loopback, new_password
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.results import ResultFolders
from tuwen.ui.tabs import MAX_MEGABYTES, caption_tab, picture_tab, story_tab
from tuwen.ui.wording import LANGUAGES, wording

KEEP_SECONDS = 3600
TABS = {"captioner": caption_tab, "storyteller": story_tab, "painter": picture_tab}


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
        results = ResultFolders(Path(uploads, "results"))
        page = _page(Actions(registry, words, Path(uploads), results), language)
        try:
            _, local, shared = page.launch(
                server_name=host,
                server_port=port,
                share=share,
                app_kwargs={"middleware": guards},
                max_file_size=f"{MAX_MEGABYTES}mb",
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                css_paths=Path(__file__).with_suffix(".css"),
                head=_script(words=words, language=language, megabytes=MAX_MEGABYTES),
                footer_links=[],
                run_history=False,  # or the browser would keep every result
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
    lifetime = (KEEP_SECONDS, KEEP_SECONDS)
    with gr.Blocks(title="tuwen 图文", analytics_enabled=False, delete_cache=lifetime) as page:
        gr.Markdown("# tuwen 图文")
        for kind, fill in TABS.items():
            if offered := offers(actions.registry, kind, language):
                with gr.Tab(actions.words[kind]), gr.Row(elem_id=kind):
                    fill(actions, actions.words, offered)
    return page
