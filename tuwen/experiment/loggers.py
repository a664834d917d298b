"""Lightning's loggers, extended to survive a resume and to log example outputs."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from omegaconf import DictConfig, OmegaConf
from PIL import Image
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from tuwen.console import note
from tuwen.errors import first_line
from tuwen.experiment.lightning_internals import purge_from, set_wandb_arguments
from tuwen.reports.examples import Example
from tuwen.storage.files import Json, read_text
from tuwen.storage.settings import flatten
from tuwen.targets import Settings


@contextmanager
def logging_run(
    loggers: Sequence[Logger], config: DictConfig, run_id: str, step: int
) -> Iterator[None]:
    """Wraps a run that starts at `step`. Loggers with no `recording` method are left alone."""
    settings = dict(flatten(OmegaConf.to_container(config, resolve=True)))
    with ExitStack() as stack:
        for logger in loggers:
            if hasattr(logger, "recording"):
                stack.enter_context(logger.recording(settings, run_id, step))
        yield


def log_outputs(trainer: Trainer, model: Path, examples: Callable[[], list[Example]]) -> None:
    for logger in trainer.loggers:
        if hasattr(logger, "log_examples") and (rows := examples()):
            logger.log_examples("test/examples", rows, trainer.global_step)
        if hasattr(logger, "log_model_folder"):
            logger.log_model_folder(model)


def log_scores(trainer: Trainer, metrics: Json) -> None:
    """Logs the best epoch's scores, since a dashboard's val/... are the last epoch's."""
    scores = {f"best_val/{name}": score for name, score in metrics["val"].items()}
    for logger in trainer.loggers:
        logger.log_metrics(scores, trainer.global_step)
        logger.finalize("success")


class CSV(CSVLogger):
    @contextmanager
    def recording(self, settings: Settings, run_id: str, step: int) -> Iterator[None]:
        """Lightning deletes the file that it finds, so the rows before `step` are logged again."""
        file = Path(self.log_dir) / "metrics.csv"
        for row in csv.DictReader(io.StringIO(read_text(file) if file.exists() else "")):
            is_complete = None not in row and None not in row.values()  # a kill can cut the last
            if is_complete and (at := row.pop("step", "")) and int(at) < step:
                self.experiment.log_metrics({k: v for k, v in row.items() if v}, int(at))
        self.save()
        yield


class TensorBoard(TensorBoardLogger):
    @contextmanager
    def recording(self, settings: Settings, run_id: str, step: int) -> Iterator[None]:
        purge_from(self, step)  # hides what was logged after the checkpoint
        self.experiment.add_text("settings", _verbatim(f"{k}: {v}" for k, v in settings.items()))
        yield

    def log_image(self, key: str, images: Sequence[str], step: int) -> None:
        for path in images:
            with Image.open(path) as image:
                self._add_image(key, image, step)

    def log_examples(self, key: str, examples: Sequence[Example], step: int) -> None:
        for number, example in enumerate(examples):
            pictures = {k: v for k, v in example.items() if isinstance(v, Image.Image)}
            lines = (f"{k}: {v}" for k, v in example.items() if k not in pictures)
            self.experiment.add_text(f"{key}/{number}", _verbatim(lines), step)
            for name, picture in pictures.items():
                self._add_image(f"{key}/{number}/{name}", picture, step)

    def _add_image(self, key: str, image: Image.Image, step: int) -> None:
        self.experiment.add_image(key, np.array(image.convert("RGB")), step, dataformats="HWC")


def _verbatim(lines: Iterator[str]) -> str:
    """TensorBoard reads text as Markdown."""
    return "\n".join(f"    {part}" for line in lines for part in line.splitlines())


class WandB(WandbLogger):
    @contextmanager
    def recording(self, settings: Settings, run_id: str, step: int) -> Iterator[None]:
        import wandb

        set_wandb_arguments(self, run_id, config=settings)
        try:
            run = self.experiment
        except wandb.Error as error:
            note(
                f"Cannot use W&B ({first_line(error)}), so this run is recorded offline. "
                f"Upload it later with `wandb sync`, from {self.save_dir}."
            )
            wandb.teardown()  # the attempt still holds the run's id
            set_wandb_arguments(self, run_id, mode="offline")
            run = self.experiment
        with run:  # which finishes it, as failed after an exception
            yield

    def log_examples(self, key: str, examples: Sequence[Example], step: int) -> None:
        import wandb

        columns = list(dict.fromkeys(name for example in examples for name in example))
        rows = [
            [wandb.Image(v) if isinstance(v, Image.Image) else v for v in map(example.get, columns)]
            for example in examples
        ]
        self.log_table(key, columns, rows, step=step)

    def log_model_folder(self, folder: Path) -> None:
        self.experiment.log_artifact(str(folder), f"model-{self.experiment.id}", "model")
