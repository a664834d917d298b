"""The tagger as a cached stage: trained when first needed, and shared by a captioner's seeds."""

from functools import partial
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything
from torch.utils.data import DataLoader

from tuwen.console import note
from tuwen.data.batches import PhotoReader
from tuwen.data.labels import LabelledPhotos, choose_labels, label_targets, words_by_photo
from tuwen.errors import require_choice, require_counts, require_fractions
from tuwen.experiment.building import build, plain
from tuwen.experiment.stage_training import load_or_train, require_stage_settings
from tuwen.metrics.labels import THRESHOLDS, threshold_table
from tuwen.networks.tagger import Tagger
from tuwen.pipelines.evaluation import label_probabilities
from tuwen.training.optimization import Optimization
from tuwen.vision.backbone import Backbone

OPTIMIZERS: dict[str, Any] = {
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
}


class TaggerStage:
    def __init__(self, config: DictConfig, captioner_backbone: Backbone, data: Any) -> None:
        self.settings = settings = config.tagger
        self.data, self.records = data, data.checked.records
        require_choice("tagger.optimizer", settings.optimizer, OPTIMIZERS)
        require_counts(min_count=settings.min_count)
        require_stage_settings("tagger", settings)
        self.is_automatic = settings.threshold == "auto"
        threshold = 0.5 if self.is_automatic else settings.threshold
        require_fractions(threshold=threshold)

        seed_everything(settings.seed, verbose=False)
        if settings.share_backbone and not captioner_backbone.finetune:
            backbone = captioner_backbone
        else:  # a backbone that the captioner trains would change under the tagger
            own = config.backbone if settings.share_backbone else settings.backbone
            backbone = build("tagger.backbone", own)
        words = {split: words_by_photo(rs, data.language) for split, rs in self.records.items()}
        labels = choose_labels(words["train"], settings.min_count)
        self.targets = {split: label_targets(words[split], labels) for split in words}
        self.tagger = Tagger(backbone, labels, settings.hidden_size, settings.dropout, threshold)
        self.key = [
            {k: v for k, v in plain(settings).items() if k not in ("threshold", "backbone")},
            [
                backbone.description(),
                backbone.weights_fingerprint(),
                backbone.finetune,
                data.augment,
            ],
            [[[r.fingerprint for r in self.records[s]], words[s]] for s in ("train", "val")],
        ]

    def train(self, device: torch.device) -> Tagger:
        tagger = self.tagger
        optimizer = partial(OPTIMIZERS[self.settings.optimizer], lr=self.settings.lr)
        module = build(
            "tagger",
            self.settings.module,
            tagger=tagger,
            optimization=Optimization(optimizer),
            frequencies=self.targets["train"].float().mean(0),
        )
        load_or_train("tagger", self.key, module, self._loader, self.settings, device)
        tagger.eval().to(device)

        self.probabilities = {s: label_probabilities(tagger, rs) for s, rs in self.records.items()}
        if self.is_automatic:
            tagger.threshold = max(self._table("val"), key=lambda row: row.get("f1", 0))[
                "threshold"
            ]
        (scores,) = threshold_table(
            self.probabilities["val"], self.targets["val"], [tagger.threshold]
        )
        note("Tagger on val: " + "  ".join(f"{name} {value:g}" for name, value in scores.items()))
        return tagger

    def predicted_labels(self) -> dict[str, list[str]]:
        """By fingerprint. Training reads predicted labels too, since they are all it will get."""
        return {
            record.fingerprint: words
            for split, records in self.records.items()
            for record, words in zip(
                records, self.tagger.words(self.probabilities[split]), strict=True
            )
        }

    def report(self) -> dict[str, Any]:
        return {
            "labels": len(self.tagger.labels),
            "threshold": self.tagger.threshold,
            "threshold_from": "the best validation F1" if self.is_automatic else "tagger.threshold",
            **{split: self._table(split) for split in ("val", "test")},
        }

    def _table(self, split: str) -> list[dict[str, float]]:
        return threshold_table(self.probabilities[split], self.targets[split], THRESHOLDS)

    def _loader(self, split: str) -> DataLoader[int]:
        backbone, records, is_training = self.tagger.backbone, self.records[split], split == "train"
        read = (
            PhotoReader(backbone.preprocessing)
            if backbone.finetune
            else PhotoReader.cached(backbone, records)
        )
        photos = LabelledPhotos(
            records, self.targets[split], read, is_training and self.data.augment
        )
        return DataLoader(
            photos,
            self.settings.batch_size,
            shuffle=is_training,
            collate_fn=photos.collate,
            num_workers=self.data.num_workers,
        )
