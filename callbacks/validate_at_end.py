"""Validate when training ends, so that its last steps can be chosen and exported too."""

from pytorch_lightning import Callback, Trainer


class ValidateAtEnd(Callback):
    def on_train_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        if 0 < trainer.max_steps <= trainer.global_step:
            trainer.should_stop = True  # Lightning validates after this, but not at max_steps
        if trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs:
            trainer.check_val_every_n_epoch = 1
