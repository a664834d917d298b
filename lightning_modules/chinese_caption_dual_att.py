"""Chinese captioning with dual attention and predicted labels. See docs/dual_attention.md.

The labels arrive in each batch from the tagger, which is trained first (tagger.py).
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from lightning_modules.captioning import CaptioningModule
from lightning_modules.text_generation import Tokens
from tuwen.captioning.networks.channel_attention import ChannelAttention
from tuwen.captioning.networks.dual_attention import DualAttentionDecoder
from tuwen.captioning.networks.spatial_attention import SpatialAttention
from tuwen.captioning.parts import Parts


class ChineseCaptionDualAtt(CaptioningModule):
    compilable_layers = ChannelAttention, SpatialAttention

    def assemble(self, parts: Parts, **network: Any) -> None:
        words, shape = len(parts.corpus.vocabulary), parts.shape
        self.use_decoder(parts, DualAttentionDecoder(words, shape, **network))

    def loss(self, tokens: Tokens) -> Tensor:
        """The cross-entropy of each next word. The tagger has its own loss, and is frozen here."""
        return F.cross_entropy(
            tokens.logits, tokens.targets, label_smoothing=self.task.label_smoothing
        )

    def build_optimizer(self) -> Optimizer:
        """The paper's is Adam at 0.0004."""
        return self.optimization.build(self, pretrained=self.backbone.parameters())
