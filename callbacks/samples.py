"""A few validation captions after each epoch, to watch the model learn."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.console import note

LOGGED = 8


class Samples(Callback):
    def __init__(self, count: int = 2) -> None:
        self.count = count

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx == 0 and trainer.is_global_zero and not trainer.sanity_checking:
            for outcome in outputs["outcomes"][: self.count]:
                note(f"  {outcome.name}: {outcome.caption}  (reference: {outcome.references[0]})")
            rows = [
                {"name": o.name, "output": o.caption, "references": "\n".join(o.references)}
                for o in outputs["outcomes"][:LOGGED]
            ]
            for logger in trainer.loggers:
                if hasattr(logger, "log_examples"):
                    logger.log_examples("val/examples", rows, trainer.global_step)
