"""Decoders of the papers' size on generated features: 7 x 7 x 2048, and Flickr8k's vocabulary."""

import torch
from timing import Work
from torch import Tensor
from torch.nn import functional as F

from tuwen.captioning.networks.dual_attention import DualAttentionDecoder
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.decoding.decoder import Decoder, select
from tuwen.decoding.search import Search
from tuwen.hardware import fast_float32
from tuwen.metrics.cider_d import padded
from tuwen.text.vocabulary import END, PAD, START
from tuwen.training.optimization import Optimization
from tuwen.vision.features import Features, FeatureShape

WORDS, SHAPE = 2540, FeatureShape(2048, 49, 2048)
PHOTOS, CAPTIONS_EACH, MAX_LENGTH = 10, 5, 20


def transformer() -> Decoder:
    return TransformerDecoder(WORDS, SHAPE, positions="absolute", vba_layers="none")


def adaptive_attention() -> Decoder:
    switches = {"channel_attention": False, "labels": False, "output_reads_hidden": True}
    return DualAttentionDecoder(WORDS, SHAPE, **switches)


def features() -> Features:
    grid = torch.randn(PHOTOS, SHAPE.regions, SHAPE.region_size).relu()
    return Features(grid.mean(1), grid)


def sentences(count: int) -> list[list[int]]:
    """Eleven words long, give or take four, and by Zipf's law."""
    lengths = (11 + 4 * torch.randn(count)).round().clamp(3, 16).int().tolist()
    odds = 1 / torch.arange(1, WORDS - 3)
    return [(4 + odds.multinomial(length, replacement=True)).tolist() for length in lengths]


def searching(decoder: Decoder, encoded: Features) -> Work:
    """Random weights end no caption, so every beam runs to the greatest length."""
    search = Search(beam_size=3, max_length=MAX_LENGTH)
    return lambda: search(decoder.eval(), encoded)


def training(decoder: Decoder, encoded: Features, texts: list[list[int]], bfloat16: bool) -> Work:
    captions = padded([[START, *words, END] for words in texts])
    owners = torch.arange(PHOTOS).repeat_interleave(CAPTIONS_EACH)
    optimizer = Optimization(torch.optim.Adam).build(decoder.train())

    @fast_float32(torch.device("cpu"))
    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = caption_loss(decoder, encoded, captions, owners)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(decoder.parameters(), 5.0)
        optimizer.step()

    return step


def caption_loss(decoder: Decoder, encoded: Features, captions: Tensor, owners: Tensor) -> Tensor:
    targets = captions[:, 1:]
    words = captions[:, :-1].masked_fill(targets == PAD, PAD)
    logits = decoder(select(decoder.prepare(encoded), owners), words)
    return F.cross_entropy(logits, targets[targets != PAD])
