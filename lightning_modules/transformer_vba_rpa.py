"""A Transformer with vision-boosted and relative-position attention. See docs/transformer.md."""

from typing import Any

from lightning_modules.captioning import CaptioningModule
from tuwen.networks.transformer import TransformerDecoder
from tuwen.training.parts import Parts


class TransformerVBARPA(CaptioningModule):
    def __init__(self, parts: Parts, **network: Any) -> None:
        words, shape = len(parts.corpus.vocabulary), parts.backbone.shape
        super().__init__(parts, TransformerDecoder(words, shape, **network))
