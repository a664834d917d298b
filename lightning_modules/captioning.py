"""The base of every captioner: a backbone and any decoder that keeps the contract."""

from pathlib import Path

from torch import Tensor

from lightning_modules.writing import WritingModule
from tuwen.console import note
from tuwen.data.batches import Batch
from tuwen.errors import require_fractions
from tuwen.networks.decoder import Decoder, select
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.captioner_storage import save_captioner
from tuwen.text.vocabulary import PAD
from tuwen.training.parts import Parts
from tuwen.training.scheduled_sampling import with_own_words
from tuwen.vision.features import Features


class CaptioningModule(WritingModule):
    def __init__(self, parts: Parts, decoder: Decoder) -> None:
        super().__init__(
            parts.optimization, parts.label_smoothing, parts.scoring_tokenizer, parts.backbone
        )
        require_fractions(scheduled_sampling=parts.scheduled_sampling)
        self.decoder, self.scheduled_sampling = decoder, parts.scheduled_sampling
        self.self_critical = parts.self_critical
        self.captioner = Captioner(
            parts.backbone, decoder, parts.corpus.vocabulary, parts.corpus.tokenizer, parts.search
        )

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        if not self.self_critical or self.current_epoch < self.self_critical.after_epochs:
            return super().training_step(batch, batch_index)
        if (self.current_epoch, batch_index) == (self.self_critical.after_epochs, 0):
            self.trainer.optimizers[0].state.clear()  # Adam's moments are those of another loss
            self.trainer.callback_metrics.pop("train/accuracy", None)
            if self.trainer.is_global_zero:
                note("Self-critical training starts. Watch train/reward: its loss may be negative.")
        seen = self.look(batch)
        loss, reward = self.self_critical.loss(self.decoder, seen, batch.captions, batch.owners)
        self.log_training(loss, len(batch.names), reward=100 * reward)
        return loss

    def look(self, batch: Batch) -> Features:
        return self.captioner.with_labels(
            self.captioner.backbone.features_of(batch.photos), batch.labels
        )

    def next_tokens(self, batch: Batch, seen: Features) -> tuple[Tensor, Tensor, Tensor]:
        targets = batch.captions[:, 1:]
        words, is_real = batch.captions[:, :-1].masked_fill(targets == PAD, PAD), targets != PAD
        memory = select(self.decoder.prepare(seen), batch.owners)
        if self.training and self.scheduled_sampling:
            done = self.global_step / self.trainer.estimated_stepping_batches
            words = with_own_words(self.decoder, memory, words, self.scheduled_sampling * done)
        logits = self.decoder(memory, words)
        return logits, targets[is_real], batch.owners.repeat_interleave(is_real.sum(1))

    def write(self, batch: Batch, seen: Features) -> list[str]:
        return [best.text for best, *_ in self.captioner.describe(seen)]

    def export(self, folder: Path) -> None:
        save_captioner(self.captioner, folder)
