"""The same prompts with the same noise at each validation, to watch a GAN learn."""

from pathlib import Path
from typing import cast

from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.errors import require_counts
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.storage.files import atomically
from tuwen.training.protocols import PaintingModule


class PictureSamples(Callback):
    def __init__(
        self, folder: str | Path, prompts: list[str] | None = None, count: int = 8
    ) -> None:
        require_counts(count=count)
        self.folder, self.count = Path(folder), count
        self.prompts = [prompts] if isinstance(prompts, str) else prompts

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        for prompt in self.prompts or []:
            cast(PaintingModule, module).pipeline.check(prompt)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        path = self.folder / f"epoch-{trainer.current_epoch + 1:05}.png"
        if trainer.sanity_checking or not trainer.is_global_zero:
            return
        painting = cast(PaintingModule, module)
        prompts = self.prompts or painting.shown_prompts[: self.count]
        pictures = painting.pipeline.sample(prompts, range(len(prompts)))
        with atomically(path) as partial:
            contact_sheet(list(pictures), prompts).save(partial)
        for logger in trainer.loggers:
            if hasattr(logger, "log_image"):
                logger.log_image("samples", [str(path)], step=trainer.global_step)
