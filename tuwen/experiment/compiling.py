"""`compile=true`: torch.compile for training, on the parts that a module offers."""

from typing import cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from tuwen.console import note
from tuwen.training.protocols import TrainedModule


class Compile(Callback):
    """In place, so that the weights keep their names. Search changes shapes, so it stays eager."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        parts = list(cast(TrainedModule, module).compilable_parts())
        if not parts:
            note("compile does nothing here: this model offers no part for it.")
        for part in parts:
            part.compile()

    def on_validation_start(self, *_: object, **__: object) -> None:
        torch.compiler.set_stance("force_eager")

    def on_validation_end(self, *_: object, **__: object) -> None:
        torch.compiler.set_stance("default")
