"""A sweep's table and figures, as one more run of its W&B group."""

import io
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig
from PIL import Image

from tuwen.console import note
from tuwen.errors import UserError, first_line
from tuwen.experiment.building import build, changed
from tuwen.reports.figures.curves import plot_curves
from tuwen.reports.figures.examples import plot_examples
from tuwen.reports.figures.scores import plot_scores
from tuwen.reports.figures.style import Page, rendered
from tuwen.reports.tables.formats import numbers
from tuwen.reports.tables.layout import Layout
from tuwen.reports.tables.runs import find_runs
from tuwen.reports.tables.summary import Table, summarize
from tuwen.reports.wording import COST_TITLES

FIGURES = {"curves": plot_curves, "scores": plot_scores, "examples": plot_examples}
PAGE = Page(width=5)


def log_sweep(config: DictConfig, folder: Path, group: str, run_id: str) -> None:
    """The results are in the folder whatever happens here, so a failure is only a note."""
    own = {"save_dir": str(folder), "name": f"{folder.name}-summary", "group": group}
    config = changed(config, {f"logger.wandb.{key}": value for key, value in own.items()})
    try:
        tables = summarize(find_runs([folder]))
        header, *rows = numbers(tables, Layout(costs=list(COST_TITLES)))
        figures = _figures(tables)
        logger = build("logger", config.logger.wandb, job_type="summary")
        with logger.recording({}, run_id, step=0):
            logger.log_table("sweep/table", header, rows)
            for name, picture in figures.items():
                logger.log_image(f"sweep/{name}", [picture])
    except Exception as error:
        note(f"W&B got no table of the sweep: {first_line(error)}")


def _figures(tables: Sequence[Table]) -> dict[str, Image.Image]:
    pictures: dict[str, Image.Image] = {}
    for name, draw in FIGURES.items():
        try:
            pictures[name] = Image.open(io.BytesIO(rendered(draw(tables, PAGE), "png")))
        except UserError:  # such as a task with no examples to show
            continue
        except Exception as error:
            note(f"W&B got no figure of the sweep's {name}: {first_line(error)}")
    return pictures
