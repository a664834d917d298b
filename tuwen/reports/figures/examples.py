"""Photos with their references and each row's text, or prompts with each row's pictures."""

import random
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tuwen.errors import require
from tuwen.reports.figures.outputs import Output, find_output, read_outputs, require_photos
from tuwen.reports.figures.style import DPI, LINE, Canvas, Page, lines_of, styled, text_width
from tuwen.reports.tables.summary import Table
from tuwen.vision.photos import load_photo, load_thumbnail

GAP, PHOTO, FAINT, RULE = 0.06, 1.1, "#555555", "#bbbbbb"

System = tuple[str, dict[str, Output]]  # a row's title, and the outputs of its first seed


@styled()
def plot_examples(
    tables: Sequence[Table],
    page: Page,
    show: Sequence[str] = (),
    count: int = 3,
    references: int = 2,
    photos: Path | None = None,
) -> Figure:
    """Without `show` they are chosen at random, and not by how good they are."""
    systems = [
        (title, read_outputs(row.finished[0].folder, photos))
        for table in tables
        for title, row in zip(table.titles(), table.rows, strict=True)
        if row.finished
    ]
    require(systems, "None of these rows has a finished run.")
    shared = sorted(set.intersection(*(set(outputs) for _, outputs in systems)))
    require(shared, "These runs share no test photo, story or prompt. Give runs of one dataset.")
    names = [find_output(name, shared) for name in show]
    names = names or random.Random(0).sample(shared, min(count, len(shared)))
    if systems[0][1][names[0]].text is None:
        return _pictures(systems, names, page)
    return _texts(systems, names, page, references)


def _texts(systems: Sequence[System], names: Sequence[str], page: Page, references: int) -> Figure:
    """One photo stands beside its texts, and a story's photos above theirs."""
    canvas, y, say = Canvas(page.width), GAP / 2, page.language.say
    for number, name in enumerate(names):
        if number:
            canvas.axes.axhline(y - GAP, color=RULE, lw=0.4)
        first = systems[0][1][name]
        photos, is_story = require_photos(first), len(first.photos) > 1
        room = (page.width + GAP) / len(photos) - GAP if is_story else 0.26 * page.width
        side = min(room, 1.5 * PHOTO if is_story else PHOTO)
        height = max(
            canvas.picture(load_thumbnail(photo, round(side * DPI)), n * (side + GAP), y, side)
            for n, photo in enumerate(photos)
        )
        texts = [(say("Reference"), text, FAINT) for text in first.references[:references]]
        for title, outputs in systems:
            cut = f" {say('[cut]')}" * outputs[name].is_cut
            texts.append((title, f"{outputs[name].text}{cut}", "black"))
        x, top = (0, y + height + GAP) if is_story else (side + GAP, y)
        y = max(y + height, top + _labelled(canvas, texts, x, top, page.width - x)) + 2 * GAP
    return canvas.finished(y - GAP)


def _labelled(
    canvas: Canvas, texts: Sequence[tuple[str, str, str]], x: float, y: float, width: float
) -> float:
    """Labels in one column, and their texts in the next. Returns the height."""
    indent = min(max(text_width(label) for label, _, _ in texts) + 0.02, 0.4 * width)
    height = 0.0
    for label, text, colour in texts:
        lines, top = lines_of(text, width - indent - 2 * GAP), y + height
        height += 0.2 * LINE + max(
            canvas.text(lines_of(label, indent), x, top, color=colour),
            canvas.text(lines, x + indent + 1.5 * GAP, top, color=colour),
        )
    return height


def _pictures(systems: Sequence[System], prompts: Sequence[str], page: Page) -> Figure:
    """A column for each prompt, and a row for each painter."""
    canvas = Canvas(page.width)
    indent = min(max(text_width(title) for title, _ in systems) + 0.02, 0.25 * page.width)
    side = (page.width - indent) / len(prompts) - GAP
    require(side > 0.3, f"{len(prompts)} pictures do not fit in a row. Raise --width.")
    lefts = [indent + GAP + column * (side + GAP) for column in range(len(prompts))]
    headings = [lines_of(prompt, side) for prompt in prompts]
    y = LINE * max(map(len, headings))
    for left, lines in zip(lefts, headings, strict=True):
        canvas.text(lines, left + side / 2, y - LINE * len(lines), ha="center")
    for title, outputs in systems:
        label = lines_of(title, indent)
        height = max(side, LINE * len(label))
        canvas.text(label, 0, y + GAP + (height - LINE * len(label)) / 2)
        for left, prompt in zip(lefts, prompts, strict=True):
            canvas.picture(load_photo(require_photos(outputs[prompt])[0]), left, y + GAP, side)
        y += GAP + height
    return canvas.finished(y)
