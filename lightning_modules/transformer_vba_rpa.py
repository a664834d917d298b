"""A Transformer with vision-boosted and relative-position attention. See docs/transformer.md."""

from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from lightning_modules.captioning import CaptioningModule
from lightning_modules.text_generation import Tokens
from tuwen.captioning.networks.transformer import DecoderLayer, TransformerDecoder
from tuwen.captioning.parts import Parts


class TransformerVBARPA(CaptioningModule):
    decoder_class: ClassVar[type[TransformerDecoder]] = TransformerDecoder  # or a subclass of it
    compilable_layers = nn.TransformerEncoderLayer, DecoderLayer

    def assemble(self, parts: Parts, **network: Any) -> None:
        words, shape = len(parts.corpus.vocabulary), parts.shape
        self.use_decoder(parts, self.decoder_class(words, shape, **network))

    def loss(self, tokens: Tokens) -> Tensor:
        """The cross-entropy of each next word, all of a caption's at once under a causal mask."""
        return F.cross_entropy(
            tokens.logits, tokens.targets, label_smoothing=self.task.label_smoothing
        )

    def build_optimizer(self) -> Optimizer:
        """The paper's is Ranger at 0.0004, times 0.8 every eight epochs."""
        return self.optimization.build(self, pretrained=self.backbone.parameters())
