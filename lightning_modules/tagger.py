"""Training the dual-attention paper's tagger (its equation 3), separately from the captioner."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.stage_module import StageModule
from tuwen.captioning.networks.tagger import Tagger
from tuwen.training.optimization import Optimization
from tuwen.vision.features import Features


class TaggerModule(StageModule):
    def __init__(self, tagger: Tagger, optimization: Optimization, frequencies: Tensor) -> None:
        super().__init__(optimization, tagger.backbone)
        self.hidden, self.output = tagger.hidden, tagger.output
        self.logits = tagger.forward  # not the module, which would list the backbone twice
        with torch.no_grad():  # labels are rare; starting at even odds wastes the first epochs
            self.output.bias.copy_(frequencies.logit(eps=1e-4))

    def training_step(self, batch: tuple[Features | Tensor, Tensor], batch_index: int) -> Tensor:
        photos, targets = batch
        total = F.binary_cross_entropy_with_logits(self.logits(photos), targets, reduction="sum")
        return total / len(targets)
