"""The GAN's text encoder as a cached stage: trained when first needed, and shared by its seeds."""

import random
from functools import partial
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything
from torch.utils.data import DataLoader

from tuwen.console import note
from tuwen.data.picture_batches import MatchingDataset, group_numbers
from tuwen.errors import require, require_choice, require_counts
from tuwen.experiment.building import blaming, build, plain
from tuwen.experiment.stage_training import load_or_train, require_stage_settings
from tuwen.metrics.retrieval import r_precision
from tuwen.networks.text_encoders import LSTMTextEncoder, PretrainedTextEncoder, TextEncoder
from tuwen.text.corpus import Corpus
from tuwen.training.optimization import Optimization
from tuwen.vision.feature_cache import cache_features


class TextEncoderStage:
    encoder: TextEncoder

    def __init__(self, config: DictConfig, data: Any) -> None:
        self.config, self.settings, self.data = config, config.text_encoder, data
        settings, self.report = self.settings, dict[str, Any]()
        require_choice("text_encoder.source", settings.source, ["lstm", "transformers"])
        require(
            bool(settings.name) == (settings.source == "transformers"),
            "text_encoder.name and text_encoder.source=transformers go together.",
        )
        if settings.name:
            is_named = not Path(settings.name).is_absolute()
            require(is_named, "text_encoder.name is stored, so it must be a hub name.")
            require_counts(max_words=config.text.max_words)
            self.encoder = PretrainedTextEncoder(settings.name, config.text.max_words)
            return
        require_stage_settings("text_encoder", settings)
        require_counts(2, **{"text_encoder.batch_size": settings.batch_size})
        for split in ("train", "val"):
            require(
                len(group_numbers(data.checked.records[split]).unique()) > 1,
                f"The text encoder learns by telling photos of different classes apart, but the "
                f"{split} split has one class, or one photo. Give it more (for cub, with "
                "data.val_classes or data.max_photos).",
            )
        captions = [text for record in data.checked.records["train"] for text in record.captions]
        with blaming("text"):
            corpus = Corpus(captions, data.language, **plain(config.text))
        seed_everything(settings.seed, verbose=False)
        sizes = (corpus.max_words, settings.word_size, settings.size, settings.dropout)
        self.encoder = LSTMTextEncoder(corpus.vocabulary.words, corpus.tokenizer.name, *sizes)

    def train(self, device: torch.device) -> None:
        if isinstance(self.encoder, LSTMTextEncoder):
            self._train_lstm(self.encoder, device)
        self.encoder.eval().requires_grad_(False).to(device)

    def _train_lstm(self, encoder: LSTMTextEncoder, device: torch.device) -> None:
        settings, records = self.settings, self.data.checked.records
        seed_everything(settings.seed, verbose=False)
        backbone = build("backbone", self.config.backbone)
        optimization = Optimization(
            partial(torch.optim.Adam, lr=settings.lr),
            pretrained_lr_scale=self.config.backbone_lr_scale,
        )
        parts = {"encoder": encoder, "backbone": backbone, "optimization": optimization}
        module = build("text_encoder", settings.module, **parts).to(device)
        key = [
            {name: value for name, value in plain(settings).items() if name != "standardize"},
            [encoder.settings, encoder.vocabulary.words, self.config.backbone_lr_scale],
            [backbone.description(), backbone.weights_fingerprint(), backbone.finetune],
            [[(r.key, r.label, r.captions) for r in records[s]] for s in ("train", "val")],
        ]

        def loader(split: str) -> DataLoader[int]:
            # Mixed, since a batch of one class would have no wrong answers.
            mixed = random.Random(0).sample(records[split], len(records[split]))
            pictures = {record.key: record.picture for record in mixed}
            photos = (
                backbone.preprocessing if backbone.finetune else cache_features(backbone, pictures)
            )
            words = encoder.tokenizer.split_all([text for r in mixed for text in r.captions])
            pairs = MatchingDataset(mixed, photos, [*map(encoder.number, words)], split == "train")
            return DataLoader(
                pairs, settings.batch_size, pairs.is_training, collate_fn=pairs.collate
            )

        load_or_train("text_encoder", key, module, loader, settings, device)
        self.report = {s: _retrieval(module.eval().to(device), loader(s)) for s in ("val", "test")}
        figures = "  ".join(f"{name} {value:g}" for name, value in self.report["val"].items())
        note(f"Text encoder on val: {figures}")


def _retrieval(module: Any, loader: Any) -> dict[str, float]:
    photos, texts = map(torch.cat, zip(*map(module.embed, loader), strict=True))
    records = loader.dataset.records
    groups, wordings = group_numbers(records), [record.captions[0] for record in records]
    to_text, candidates = r_precision(photos, texts, groups, wordings)
    to_photo, _ = r_precision(texts, photos, groups, wordings)
    figures = {"photo_to_text": to_text, "text_to_photo": to_photo} if candidates > 1 else {}
    return {"pairs": len(records), "candidates": candidates, **figures}
