"""Validate when training ends, so that its last steps can be chosen and exported too."""

from pytorch_lightning import Callback, Trainer


class ValidateAtEnd(Callback):
    """`first_epoch` also validates the first epoch, so a long run has an early model and score."""

    def __init__(self, first_epoch: bool = False) -> None:
        self.first_epoch = first_epoch

    def on_train_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        self.usual_interval = trainer.check_val_every_n_epoch

    def on_train_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        if 0 < trainer.max_steps <= trainer.global_step:
            trainer.should_stop = True  # Lightning validates after this, but not at max_steps
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        is_due = is_last or (self.first_epoch and trainer.current_epoch == 0)
        trainer.check_val_every_n_epoch = 1 if is_due else self.usual_interval
