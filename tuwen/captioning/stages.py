"""The tagger as a cached stage: trained when first needed, and shared by a captioner's seeds."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

from tuwen.captioning.batches import PhotoReader
from tuwen.captioning.evaluation import label_probabilities
from tuwen.captioning.label_scores import THRESHOLDS, threshold_table
from tuwen.captioning.labels import LabelledPhotos, choose_labels, label_targets, words_by_photo
from tuwen.captioning.networks.tagger import Tagger
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.errors import require_choice, require_counts, require_fractions
from tuwen.targets import Settings, make
from tuwen.training.helper_stages import StageSettings, StageTrainer
from tuwen.training.optimization import Optimization
from tuwen.training.seeds import seed_all
from tuwen.vision.backbone import Backbone

ALEXNET = {"source": "torchvision", "name": "alexnet", "image_size": 256, "finetune": True}
OPTIMIZERS: dict[str, Any] = {
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
}


@dataclass(frozen=True, kw_only=True)
class TaggerSettings(StageSettings):
    """conf/model/chinese_caption_dual_att.yaml explains them."""

    min_count: int = 6
    threshold: float | str = 0.9
    share_backbone: bool = False
    backbone: Settings = field(default_factory=ALEXNET.copy)
    hidden_size: int = 0
    dropout: float = 0.5
    optimizer: str = "sgd"


class TaggerStage:
    def __init__(
        self, settings: TaggerSettings, shared: Backbone, its_settings: Settings, data: PhotoData
    ) -> None:
        """`shared` is the captioner's backbone."""
        self.settings, self.data, self.records = settings, data, data.photos_of()
        require_choice("tagger.optimizer", settings.optimizer, OPTIMIZERS)
        require_counts(min_count=settings.min_count)
        settings.check("tagger")
        self.is_automatic = settings.threshold == "auto"
        threshold: Any = 0.5 if self.is_automatic else settings.threshold
        require_fractions(threshold=threshold)

        seed_all(settings.seed)
        if settings.share_backbone and not shared.finetune:
            backbone = shared
        else:  # a backbone that the captioner trains would change under the tagger
            own = its_settings if settings.share_backbone else settings.backbone
            backbone = make("tagger.backbone", own, Backbone)
        words = {split: words_by_photo(rs, data.language) for split, rs in self.records.items()}
        labels = choose_labels(words["train"], settings.min_count)
        self.targets = {split: label_targets(words[split], labels) for split in words}
        self.tagger = Tagger(backbone, labels, settings.hidden_size, settings.dropout, threshold)
        self.key = [
            {k: v for k, v in asdict(settings).items() if k not in ("threshold", "backbone")},
            [
                backbone.description(),
                backbone.weights_fingerprint(),
                backbone.finetune,
                data.augment,
            ],
            [[[r.fingerprint for r in self.records[s]], words[s]] for s in ("train", "val")],
        ]

    def train(self, device: torch.device, train_stage: StageTrainer) -> Tagger:
        tagger = self.tagger
        optimizer = partial(OPTIMIZERS[self.settings.optimizer], lr=self.settings.lr)
        module = make(
            "tagger",
            self.settings.module or {"_target_": "lightning_modules.tagger.TaggerModule"},
            tagger=tagger,
            optimization=Optimization(optimizer),
            frequencies=self.targets["train"].float().mean(0),
        )
        train_stage("tagger", self.key, module, self._loader, self.settings, device)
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
