"""LoRA on a pretrained vision-language model. See docs/pretrained.md.

The image side is a cached stage; what trains here is an adapter on the text side.
"""

from collections.abc import Iterable
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from lightning_modules.task_module import pipeline_alias
from lightning_modules.text_generation import TextGenerationModule
from tuwen.captioning.vlm.answers import answer_logits
from tuwen.captioning.vlm.batches import VLMBatch, VLMDataset
from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.captioning.vlm.generation import generate_captions
from tuwen.captioning.vlm.storage import with_own_pattern
from tuwen.captioning.vlm.task import VLMTask
from tuwen.data.description import PhotoData
from tuwen.errors import require
from tuwen.training.optimization import Optimization
from tuwen.training.task import Setup


class VLMLoRA(TextGenerationModule[VLMCaptioner]):
    """conf/model/vlm_lora.yaml explains the settings."""

    task_type, captioner = VLMTask, pipeline_alias()
    task: VLMTask

    def assemble(
        self,
        captioner: VLMCaptioner,
        optimization: Optimization,
        label_smoothing: float = 0.0,
        scoring_tokenizer: str = "auto",
        max_tokens: int | None = None,
        gradient_checkpointing: bool = False,
    ) -> None:
        self.use_objective(optimization, label_smoothing, scoring_tokenizer)
        self.pipeline, self.network, self.max_tokens = captioner, captioner.network, max_tokens
        if gradient_checkpointing:
            self.network.activation_checkpointing_enable()
            # Only the older, reentrant kind needs them, and the cached image side must have none.
            self.network.disable_input_require_grads()

    def restore(self, pipeline: VLMCaptioner) -> None:
        objective = self.task.label_smoothing, self.task.scoring.get("tokenizer", "auto")
        names = self.network_settings.keys() & {"max_tokens", "gradient_checkpointing"}
        own = {name: self.network_settings[name] for name in names}
        self.assemble(pipeline, self.optimization, *objective, **own)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        require(
            self.network.dtype != torch.float16 or self.trainer.precision == "16-mixed",
            "With model.precision=float16, small gradients vanish unless the loss is scaled. Add "
            "trainer.precision=16-mixed.",
        )
        return super().configure_optimizers()

    def build_datasets(self, setup: Setup[PhotoData]) -> dict[str, VLMDataset]:
        return self.task.datasets(self.pipeline, setup, self.max_tokens)

    def compilable_parts(self) -> Iterable[nn.Module]:
        return getattr(self.network.get_decoder(), "layers", [])

    def frozen_weights(self) -> dict[str, Any]:
        weights = self.network.state_dict(prefix="network.")
        return {name: weight for name, weight in weights.items() if "lora_" not in name}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if hasattr(self, "pipeline") and (stored := checkpoint.get("model")):
            stored["texts"] = with_own_pattern(stored["texts"], self.pipeline)
        super().on_load_checkpoint(checkpoint)
        # A 4-bit layer saves its scales beside its weight, and cannot load them.
        for name in [name for name in checkpoint["state_dict"] if ".weight." in name]:
            del checkpoint["state_dict"][name]

    def encode(self, batch: VLMBatch) -> None:
        """A batch comes with its image tokens."""

    def next_tokens(self, batch: VLMBatch, encoded: None) -> tuple[Tensor, Tensor, Tensor]:
        return answer_logits(self.pipeline.prompter, batch.photos, batch.answers)

    def generate(self, batch: VLMBatch, encoded: None) -> list[str]:
        found = generate_captions(self.pipeline.prompter, batch.photos, self.pipeline.search)
        return [best.text for best, *_ in found]
