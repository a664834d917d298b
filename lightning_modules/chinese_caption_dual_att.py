"""Chinese captioning with dual attention and predicted labels. See docs/dual_attention.md.

The labels arrive in each batch from the tagger, which is trained first (tagger.py).
"""

from typing import Any

from lightning_modules.captioning import CaptioningModule
from tuwen.networks.dual_attention import DualAttentionDecoder
from tuwen.training.parts import Parts


class ChineseCaptionDualAtt(CaptioningModule):
    def __init__(self, parts: Parts, **network: Any) -> None:
        words, shape = len(parts.corpus.vocabulary), parts.backbone.shape
        super().__init__(parts, DualAttentionDecoder(words, shape, **network))
