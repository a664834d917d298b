"""The templates beside this file. In a page, users' text is always escaped."""

import base64
import io
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from PIL import Image

from tuwen import __version__
from tuwen.data.records import SPLITS
from tuwen.metrics.scores import Scores
from tuwen.metrics.titles import GROUNDED_TITLES, SCORE_TITLES, TITLES
from tuwen.reports.curves import draw_curves
from tuwen.reports.fonts import web_font
from tuwen.reports.sweep_index import swept_values
from tuwen.storage.files import Json, write_text
from tuwen.storage.settings import read_run_settings

TEMPLATES = Path(__file__).with_name("templates")
_templates = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=select_autoescape(["html.jinja"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str | Path, **values: Any) -> str:
    """A task gives the path of a template of its own, which may extend those that are here."""
    splits = [split for split in (*SPLITS, "all") if split in values.get("metrics", {})]
    file = TEMPLATES / f"{template}.jinja"
    templates = _templates.overlay(loader=FileSystemLoader([file.parent, TEMPLATES]))
    found = values["metrics"][splits[-1]] if splits else {}
    extra = [key for key in found if key in GROUNDED_TITLES or key not in TITLES]
    titles = SCORE_TITLES | {key: TITLES.get(key, key) for key in extra}
    page = templates.get_template(file.name)
    return page.render(splits=splits, titles=titles, version=__version__, **values)


def render_page(template: str | Path, **values: object) -> str:
    """Embeds a font for any Chinese text, so that the page is self-contained."""
    return render(template, font=web_font(render(template, font=None, **values)), **values)


def write_run_page(folder: Path, template: Path, metrics: Json, **values: object) -> None:
    panels = draw_curves(folder / "history.csv")
    curves = {title: data_url(panel, "png") for title, panel in panels.items()}
    values |= {"metrics": metrics, "curves": curves, "run": _run_label(folder.resolve(), metrics)}
    write_text(folder / "report.html", render_page(template, **values))


def _run_label(folder: Path, metrics: Json) -> str:
    """The run's name, swept values, seed and best epoch, which tell its report from others."""
    parts = [f"{folder.parent.name}/{folder.name}" if folder.name.isdigit() else folder.name]
    config, facts = folder / "config.yaml", metrics.get("model")
    if facts and config.exists():  # an evaluation has neither a seed nor epochs
        parts += [f"{key}={value}" for key, value in swept_values(folder).items()]
        parts.append(f"seed {(read_run_settings(config) or {}).get('seed')}")
        if (epoch := facts.get("best_epoch")) is not None:
            parts.append(f"best epoch {epoch}" if epoch else "no epoch beat the starting model")
    return ", ".join(parts)


def choose_examples(names: Sequence[str], scores: Scores, count: int) -> dict[str, list[int]]:
    """The rows of the best and worst by CIDEr, and of some at random."""
    rows, groups = list(range(len(names))), {}
    if scores.by_photo:
        ranked = sorted(rows, key=lambda row: -scores.by_photo[names[row]])
        few = min(count, len(rows) // 2)
        groups = {"Best": ranked[:few], "Worst": ranked[::-1][:few]}
    return groups | {"Random": random.Random(0).sample(rows, min(count, len(rows)))}


def data_url(image: Image.Image, kind: str = "jpeg") -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
