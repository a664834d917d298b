"""The base of every captioner: a backbone and any decoder that keeps the contract."""

from pathlib import Path

from torch import Tensor

from lightning_modules.writing import WritingModule
from tuwen.data.batches import Batch
from tuwen.networks.decoder import Decoder, select
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.captioner_storage import save_captioner
from tuwen.text.vocabulary import PAD
from tuwen.training.parts import Parts
from tuwen.vision.features import Features


class CaptioningModule(WritingModule):
    def __init__(self, parts: Parts, decoder: Decoder) -> None:
        super().__init__(
            parts.optimization, parts.label_smoothing, parts.scoring_tokenizer, parts.backbone
        )
        self.decoder = decoder
        self.captioner = Captioner(
            parts.backbone, decoder, parts.corpus.vocabulary, parts.corpus.tokenizer, parts.search
        )

    def look(self, batch: Batch) -> Features:
        return self.captioner.with_labels(
            self.captioner.backbone.features_of(batch.photos), batch.labels
        )

    def next_tokens(self, batch: Batch, seen: Features) -> tuple[Tensor, Tensor, Tensor]:
        targets = batch.captions[:, 1:]
        words, is_real = batch.captions[:, :-1].masked_fill(targets == PAD, PAD), targets != PAD
        logits = self.decoder(select(self.decoder.prepare(seen), batch.owners), words)
        return logits, targets[is_real], batch.owners.repeat_interleave(is_real.sum(1))

    def write(self, batch: Batch, seen: Features) -> list[str]:
        return [best.text for best, *_ in self.captioner.describe(seen)]

    def export(self, folder: Path) -> None:
        save_captioner(self.captioner, folder)
