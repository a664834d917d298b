"""Training any decoder by cross-entropy, and validating it on the captions that it writes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.base import BackboneModule
from tuwen.data.batches import Batch
from tuwen.errors import require_fractions
from tuwen.metrics.gathered import CaptionMetric, Outcome
from tuwen.networks.decoder import Decoder, select
from tuwen.pipelines.captioner import Captioner
from tuwen.text.vocabulary import PAD
from tuwen.training.parts import Parts
from tuwen.vision.features import Features


class CaptioningModule(BackboneModule):
    def __init__(self, parts: Parts, decoder: Decoder) -> None:
        super().__init__(parts.backbone, parts.optimization)
        require_fractions(label_smoothing=parts.label_smoothing)
        self.decoder, self.label_smoothing = decoder, parts.label_smoothing
        self.captioner = Captioner(
            parts.backbone, decoder, parts.corpus.vocabulary, parts.corpus.tokenizer, parts.search
        )
        self.scores = CaptionMetric(parts.scoring_tokenizer)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        logits, targets = self._next_words(batch, self._features(batch))
        loss = F.cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        accuracy = 100 * (logits.argmax(1) == targets).float().mean()
        options: dict[str, Any] = {"on_epoch": True, "batch_size": len(targets), "sync_dist": True}
        self.log_dict({"train/loss": loss, "train/accuracy": accuracy}, on_step=False, **options)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Batch, batch_index: int) -> dict[str, list[Outcome]]:
        features = self._features(batch)
        logits, targets = self._next_words(batch, features)
        losses = F.cross_entropy(logits.float(), targets, reduction="none")
        by_token = torch.stack([losses, logits.argmax(1) == targets, torch.ones_like(losses)], 1)
        owners = batch.owners.repeat_interleave((batch.captions[:, 1:] != PAD).sum(1))
        by_photo = by_token.new_zeros(len(batch.names), 3).index_add(0, owners, by_token).tolist()
        outcomes = [
            Outcome(name, found[0].text, references, *totals)
            for name, found, references, totals in zip(
                batch.names,
                self.captioner.describe(features),
                batch.references,
                by_photo,
                strict=True,
            )
        ]
        self.scores.update(outcomes)
        return {"outcomes": outcomes}

    def on_validation_epoch_end(self) -> None:
        for name, value in self.scores.compute().items():  # already the same on every process
            self.log(f"val/{name}", value, prog_bar=name == "cider")
        self.scores.reset()

    def _features(self, batch: Batch) -> Features:
        return self.captioner.with_labels(self.backbone.features_of(batch.photos), batch.labels)

    def _next_words(self, batch: Batch, features: Features) -> tuple[Tensor, Tensor]:
        memory = select(self.decoder.prepare(features), batch.owners)
        targets = batch.captions[:, 1:]
        words = batch.captions[:, :-1].masked_fill(targets == PAD, PAD)
        return self.decoder(memory, words), targets[
            targets != PAD
        ]  # [tokens, vocabulary], [tokens]
