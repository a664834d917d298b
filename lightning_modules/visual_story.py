"""Visual storytelling with scene graphs, a knowledge graph and BART. See docs/story.md.

Scenes and concepts come from cached stages; what trains here is the graph convolution and BART.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from lightning_modules.task_module import pipeline_alias
from lightning_modules.text_generation import TextGenerationModule
from tuwen.data.description import StoryData
from tuwen.data.stories import join_sentences
from tuwen.storytelling.bart_storyteller import BartStoryteller
from tuwen.storytelling.batches import StoryBatch, StoryDataset
from tuwen.storytelling.networks.bart import PAD
from tuwen.storytelling.task import StoryTask
from tuwen.training.optimization import Optimization
from tuwen.training.task import Setup


class VisualStory(TextGenerationModule[BartStoryteller]):
    task_type, storyteller = StoryTask, pipeline_alias()
    task: StoryTask

    def assemble(
        self,
        storyteller: BartStoryteller,
        optimization: Optimization,
        bart_lr_scale: float = 0.1,
        label_smoothing: float = 0.0,
        scoring_tokenizer: str = "auto",
    ) -> None:
        optimization = replace(optimization, pretrained_lr_scale=bart_lr_scale)
        self.use_objective(optimization, label_smoothing, scoring_tokenizer)
        self.pipeline, self.network = storyteller, storyteller.network

    def restore(self, pipeline: BartStoryteller) -> None:
        task, own = self.task, self.network_settings.get("module", self.network_settings)
        rest = task.label_smoothing, task.scoring.get("tokenizer", "auto")
        self.assemble(pipeline, self.optimization, own.get("bart_lr_scale", 0.1), *rest)

    def build_datasets(self, setup: Setup[StoryData]) -> dict[str, StoryDataset]:
        return self.task.datasets(self.pipeline, setup.data)

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return [p for name, p in self.network.bart.named_parameters() if "lora_" not in name]

    def compilable_parts(self) -> Iterable[nn.Module]:
        return [*self.network.bart.get_encoder().layers, *self.network.bart.get_decoder().layers]

    def frozen_weights(self) -> dict[str, Any]:
        weights = self.network.state_dict(prefix="network.", keep_vars=True)
        return {
            name: w
            for name, w in weights.items()
            if isinstance(w, nn.Parameter) and not w.requires_grad
        }

    def encode(self, batch: StoryBatch) -> tuple[Tensor, Tensor]:
        return self.network.encode(batch.inputs)

    def next_tokens(
        self, batch: StoryBatch, encoded: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        memory, is_real = encoded
        logits, targets = self.network(memory[batch.owners], is_real[batch.owners], batch.stories)
        lengths = (batch.stories[:, 2:] != PAD).sum(1)
        return logits, targets, batch.owners.repeat_interleave(lengths, output_size=len(targets))

    def generate(self, batch: StoryBatch, encoded: tuple[Tensor, Tensor]) -> list[str]:
        return [join_sentences(story) for story in self.pipeline.generate(batch.inputs)]
