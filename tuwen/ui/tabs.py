"""A tab for each kind of model: its controls, its results, and the events between them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import gradio as gr
from gradio.components import Component

from tuwen.data.stories import MAX_PHOTOS
from tuwen.painting.pipeline import MAX_PROMPT_CHARACTERS
from tuwen.reports.rendering import render
from tuwen.ui.actions import Actions
from tuwen.ui.offers import Offer
from tuwen.ui.views import TEMPLATES, view_component

MAX_MEGABYTES, MAX_PICTURES = 25, 16
TEXT = {"interactive": False, "max_lines": 200, "autoscroll": False, "elem_classes": "result"}
IN_TURN = {"concurrency_id": "models", "concurrency_limit": 1}
PRIVATE = {"api_visibility": "private"}


def caption_tab(actions: Actions, words: dict[str, str], offers: Sequence[Offer]) -> None:
    with gr.Column(scale=1):
        photo = _picker(actions, words["photo"].format(megabytes=MAX_MEGABYTES), most=1)
        models = gr.CheckboxGroup(
            _choices(offers), value=[offers[0].name], label=words["models"], elem_classes="models"
        )
        prompt, button = _prompt(words, offers, models), _button(words["caption it"])
    with gr.Column(scale=2):
        results = [gr.Textbox(label=words["captions"], elem_id="captions", **TEXT)]
        results.append(view_component("attention"))
    gr.api(actions.caption_upload, api_name="caption", **IN_TURN)  # first, to get the name
    triggers = [button.click, prompt.submit, photo.upload]
    _work("captioner", triggers, actions.caption, [models, photo, prompt], results, **PRIVATE)


def story_tab(actions: Actions, words: dict[str, str], offers: Sequence[Offer]) -> None:
    with gr.Column(scale=1):
        album = _picker(actions, words["album"].format(most=MAX_PHOTOS), MAX_PHOTOS)
        model = _model(words, offers)
        prompt, seed = _prompt(words, offers, model), _seed(words)
        button = _button(words["tell it"])
    with gr.Column(scale=2):
        results = [gr.Textbox(label=words["story"], elem_id="story", **TEXT)]
        results.append(view_component("scenes"))
    triggers = [button.click, prompt.submit]
    _work("storyteller", triggers, actions.tell, [model, album, seed, prompt], results, **PRIVATE)


def picture_tab(actions: Actions, words: dict[str, str], offers: Sequence[Offer]) -> None:
    with gr.Column(scale=1):
        model = _model(words, offers)
        prompt = gr.Textbox(label=words["what to draw"], max_length=MAX_PROMPT_CHARACTERS)
        if any(offer.name == "birds" for offer in offers):
            examples = words["bird prompts"].split("|")
            gr.Examples(examples, prompt, label=words["examples"], **PRIVATE)
        count = gr.Slider(1, MAX_PICTURES, 4, step=1, precision=0, label=words["count"], buttons=[])
        seed, button = _seed(words), _button(words["draw it"])
    with gr.Column(scale=2):
        pictures = view_component("pictures")
    triggers = [button.click, prompt.submit]
    _work("painter", triggers, actions.draw, [model, prompt, count, seed], [pictures])


def _work(
    kind: str,
    triggers: Sequence[Callable[..., object]],
    action: Callable[..., object],
    inputs: Sequence[Component],
    results: Sequence[Component],
    **settings: str,
) -> None:
    """Of the requests that are made while one runs, only the last is sent."""
    begin = f"(...inputs) => {{ tuwen.begin('{kind}'); return inputs }}"
    settings |= {"trigger_mode": "always_last", "show_progress": "hidden", "js": begin}
    work = gr.on(triggers, action, inputs, results, **IN_TURN, **settings)
    end, nothing = f"tuwen.end('{kind}')", json.dumps([None] * len(results))
    work.success(None, js=f"() => {{ {end}; tuwen.reveal('{results[0].elem_id}') }}", **PRIVATE)
    # An earlier request's results would pass for those of this one.
    work.failure(None, outputs=results, js=f"() => {{ {end}; return {nothing} }}", **PRIVATE)


def _picker(actions: Actions, label: str, most: int) -> gr.HTML:
    """Gradio's file box ignores a drop once it has a file, and its gallery cannot show a HEIC."""

    def preview(photo: str) -> dict[str, str]:  # Gradio marks it, which a method does not allow
        return actions.preview(photo)

    return gr.HTML(
        [],
        html_template=render(
            TEMPLATES / "picker.html", words=actions.words, label=label, most=most
        ),
        js_on_load=Path(__file__).with_name("picker.js").read_text("utf-8"),
        server_functions=[preview],
        apply_default_css=False,
    )


def _prompt(words: dict[str, str], offers: Sequence[Offer], chosen: Component) -> gr.Textbox:
    """It is shown while a model that takes a prompt is chosen."""
    box = gr.Textbox(
        label=words["prompt"],
        placeholder=words["own prompt"],
        max_length=MAX_PROMPT_CHARACTERS,
        visible=offers[0].takes_prompt or "hidden",
    )
    names = json.dumps([offer.name for offer in offers if offer.takes_prompt])
    visible = f"[chosen].flat().some(name => {names}.includes(name)) || 'hidden'"
    update = f"chosen => ({{__type__: 'update', visible: {visible}}})"
    chosen.change(None, chosen, box, js=update, **PRIVATE)
    return box


def _model(words: dict[str, str], offers: Sequence[Offer]) -> gr.Radio:
    first = offers[0].name
    return gr.Radio(_choices(offers), value=first, label=words["model"], elem_classes="models")


def _choices(offers: Sequence[Offer]) -> list[tuple[str, str]]:
    return [(offer.label, offer.name) for offer in offers]


def _seed(words: dict[str, str]) -> gr.Number:
    return gr.Number(0, label=words["seed"], precision=0)


def _button(label: str) -> gr.Button:
    return gr.Button(label, variant="primary")
