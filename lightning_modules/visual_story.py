"""Visual storytelling with scene graphs, a knowledge graph and BART. See docs/story.md.

Scenes and concepts come from cached stages; what trains here is the graph convolution and BART.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from lightning_modules.writing import WritingModule
from tuwen.data.stories import join_sentences
from tuwen.data.story_batches import StoryBatch
from tuwen.networks.bart import PAD
from tuwen.pipelines.story_storage import save_storyteller
from tuwen.pipelines.storyteller import Storyteller
from tuwen.training.optimization import Optimization


class VisualStory(WritingModule):
    def __init__(
        self,
        storyteller: Storyteller,
        optimization: Optimization,
        bart_lr_scale: float = 0.1,
        label_smoothing: float = 0.0,
        scoring_tokenizer: str = "auto",
    ) -> None:
        optimization = replace(optimization, pretrained_lr_scale=bart_lr_scale)
        super().__init__(optimization, label_smoothing, scoring_tokenizer)
        self.storyteller, self.network = storyteller, storyteller.network

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.network.bart.parameters()

    def frozen_weights(self) -> dict[str, Any]:
        weights = self.network.state_dict(prefix="network.", keep_vars=True)
        return {
            name: w
            for name, w in weights.items()
            if isinstance(w, nn.Parameter) and not w.requires_grad
        }

    def look(self, batch: StoryBatch) -> tuple[Tensor, Tensor]:
        return self.network.encode(batch.inputs)

    def next_tokens(
        self, batch: StoryBatch, seen: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        memory, is_real = seen
        logits, targets = self.network(memory[batch.owners], is_real[batch.owners], batch.stories)
        return logits, targets, batch.owners.repeat_interleave((batch.stories[:, 2:] != PAD).sum(1))

    def write(self, batch: StoryBatch, seen: tuple[Tensor, Tensor]) -> list[str]:
        return [join_sentences(story) for story in self.storyteller.write(batch.inputs)]

    def export(self, folder: Path) -> None:
        save_storyteller(self.storyteller, folder)
