"""A few validation captions after each epoch, to watch the model learn."""

from typing import cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.types import STEP_OUTPUT

from tuwen.console import note
from tuwen.metrics.gathered import Outcome

LOGGED_EXAMPLES = 8


class Samples(Callback):
    def __init__(self, count: int = 2) -> None:
        self.count = count

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: STEP_OUTPUT,
        batch: object,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx == 0 and trainer.is_global_zero and not trainer.sanity_checking:
            outcomes = cast(dict[str, list[Outcome]], outputs)["outcomes"]
            for outcome in outcomes[: self.count]:
                note(f"  {outcome.name}: {outcome.caption}  (reference: {outcome.references[0]})")
            rows = [
                {"name": o.name, "output": o.caption, "references": "\n".join(o.references)}
                for o in outcomes[:LOGGED_EXAMPLES]
            ]
            for logger in trainer.loggers:
                if hasattr(logger, "log_examples"):
                    logger.log_examples("val/examples", rows, trainer.global_step)
