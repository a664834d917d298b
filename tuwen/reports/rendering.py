"""The templates beside this file. In a page, users' text is always escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from tuwen.data.records import SPLITS
from tuwen.metrics.captions import SCORE_TITLES

_templates = Environment(
    loader=PackageLoader("tuwen.reports"),
    autoescape=select_autoescape(["html.jinja"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, metrics: dict[str, Any], **values: Any) -> str:
    splits = [split for split in SPLITS if split in metrics]
    page = _templates.get_template(f"{template}.jinja")
    return page.render(metrics=metrics, splits=splits, titles=SCORE_TITLES, **values)
