"""The GAN's text encoder as a cached stage: trained when first needed, and shared by its seeds."""

import random
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.errors import require, require_choice, require_counts
from tuwen.metrics.retrieval import r_precision
from tuwen.painting.attngan_encoder import read_attngan_encoder
from tuwen.painting.batches import MatchingDataset, PictureDataset, group_numbers
from tuwen.painting.gan_painter import GanPainter, encode_texts
from tuwen.painting.networks.text_encoders import (
    LSTMTextEncoder,
    PretrainedTextEncoder,
    TextEncoder,
)
from tuwen.storage.stages import cached_folder, weights_fingerprint
from tuwen.targets import Settings, make
from tuwen.text.corpus import Corpus
from tuwen.training.helper_stages import StageSettings
from tuwen.training.optimization import Optimization
from tuwen.training.seeds import seed_all
from tuwen.training.task import Setup
from tuwen.vision.backbone import Backbone
from tuwen.vision.feature_cache import cache_features
from tuwen.vision.pixel_cache import cache_pixels

_NOT_TRAINED_BY = ("standardize", "file", "vocabulary", "multilingual")


@dataclass(frozen=True, kw_only=True)
class TextEncoderSettings(StageSettings):
    """conf/model/dfgan_cbam.yaml explains them."""

    source: str = "lstm"
    name: str | None = None
    file: str | Path | None = None
    vocabulary: str | Path | None = None
    standardize: bool = False
    multilingual: str | None = None
    word_size: int = 300
    size: int = 256
    dropout: float = 0.5
    lr: float = 0.002
    batch_size: int = 48
    max_epochs: int = 200
    patience: int = 10


class TextEncoderStage:
    encoder: TextEncoder

    def __init__(self, settings: TextEncoderSettings, text: Settings, data: PhotoData) -> None:
        self.settings, self.records, self.report = settings, data.photos_of(), dict[str, Any]()
        require_choice("text_encoder.source", settings.source, ["lstm", "transformers", "attngan"])
        require(
            bool(settings.name) == (settings.source == "transformers"),
            "text_encoder.name and text_encoder.source=transformers go together.",
        )
        require(
            bool(settings.file) == bool(settings.vocabulary) == (settings.source == "attngan"),
            "text_encoder.source=attngan goes with text_encoder.file and text_encoder.vocabulary.",
        )
        require_counts(max_words=(max_words := text.get("max_words", 50)))
        if settings.file and settings.vocabulary:
            require(data.language == "en", "AttnGAN's text encoders read English only.")
            file, words = (Path(each).expanduser() for each in (settings.file, settings.vocabulary))
            self.encoder = read_attngan_encoder(file, words, max_words)
            return
        if settings.name:
            is_named = not Path(settings.name).is_absolute()
            require(is_named, "text_encoder.name is stored, so it must be a hub name.")
            self.encoder = PretrainedTextEncoder(settings.name, max_words)
            return
        settings.check("text_encoder")
        require_counts(2, **{"text_encoder.batch_size": settings.batch_size})
        for split in ("train", "val"):
            require(
                len(group_numbers(self.records[split]).unique()) > 1,
                f"The text encoder learns by telling photos of different classes apart, but the "
                f"{split} split has one class, or one photo. Give it more (for cub, with "
                "data.val_classes or data.max_photos).",
            )
        captions = [caption for record in self.records["train"] for caption in record.captions]
        corpus = make("text", text, Corpus, captions=captions, language=data.language)
        seed_all(settings.seed)
        sizes = (corpus.max_words, settings.word_size, settings.size, settings.dropout)
        self.encoder = LSTMTextEncoder(corpus.vocabulary.words, corpus.tokenizer.name, *sizes)

    def train(self, setup: Setup[PhotoData], teacher: Settings, lr_scale: float) -> None:
        """`teacher` and `lr_scale` are of the backbone that an LSTM is trained against."""
        settings, records, encoder, device = self.settings, self.records, self.encoder, setup.device
        if not isinstance(encoder, LSTMTextEncoder) or settings.file:
            return
        seed_all(settings.seed)
        backbone = make("backbone", teacher, Backbone)
        adam = partial(torch.optim.Adam, lr=settings.lr)
        optimization = Optimization(adam, pretrained_lr_scale=lr_scale)
        parts = {"encoder": encoder, "backbone": backbone, "optimization": optimization}
        target = settings.module or {"_target_": "lightning_modules.text_encoder.TextEncoderModule"}
        module = make("text_encoder", target, **parts).to(device)
        key = [
            {
                name: value
                for name, value in asdict(settings).items()
                if name not in _NOT_TRAINED_BY
            },
            [encoder.settings, encoder.vocabulary.words, lr_scale],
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
            options: Settings = {"collate_fn": pairs.collate, "num_workers": setup.data.num_workers}
            return DataLoader(pairs, settings.batch_size, pairs.is_training, **options)

        setup.train_stage("text_encoder", key, module, loader, settings, device)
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


def training_set(
    painter: GanPainter, data: PhotoData, standardizes: bool, crop_room: float
) -> PictureDataset:
    """With `standardizes`, the painter takes its sentences' mean and spread from these captions."""
    records, size = data.photos_of()["train"], painter.image_size
    captions = [text for record in records for text in record.captions]
    sentences = cached_sentences(painter.text_encoder, captions).float()
    if standardizes:
        painter.centre = sentences.mean(0)
        painter.spread = (sentences - painter.centre).square().mean().sqrt().item() or 1.0
    sentences = sentences.sub_(painter.centre).div_(painter.spread).half()
    kept_size = round(size * crop_room) if data.augment else size
    pixels = cache_pixels({record.key: record.picture for record in records}, kept_size)
    return PictureDataset(records, pixels, sentences, size, data.augment)


def cached_sentences(encoder: TextEncoder, captions: list[str]) -> Tensor:
    def encode(folder: Path) -> None:
        sentences = {"sentences": encode_texts(encoder, captions).half()}
        (folder / "sentences.safetensors").write_bytes(safetensors.torch.save(sentences))

    key = [encoder.settings, weights_fingerprint(encoder.state_dict().values()), captions]
    folder = cached_folder("sentences", key, encode)
    return safetensors.torch.load_file(folder / "sentences.safetensors")["sentences"]
