"""The base of the modules that tune a pretrained vision-language model. See docs/pretrained.md.

The image side is a cached stage; what trains here is an adapter on the text side.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.task_module import TaskModule
from lightning_modules.text_generation import Tokens, ValidationScores, log_cross_entropy
from tuwen.decoding.search import Search
from tuwen.errors import UserError, require
from tuwen.metrics.gathered import Outcome
from tuwen.pretrained.answers import AnswerBatch, answer_logits
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.model import PretrainedModel
from tuwen.pretrained.storage import Pretrained, with_current_targets, with_trainable_adapter
from tuwen.pretrained.task import AdapterTask
from tuwen.storage.files import read_json
from tuwen.storage.loading import load_model, loader_of
from tuwen.storage.model_folder import DESCRIPTION, PRETRAINED_LOADERS
from tuwen.storage.model_hub import ADAPTER_WEIGHTS
from tuwen.targets import Settings, make
from tuwen.training.protocols import Checkpoint
from tuwen.training.seeds import seed_all


class LoRAModule(TaskModule[Pretrained]):
    """conf/model/vlm_lora.yaml explains the settings."""

    task: AdapterTask[Any, Any, Any]

    def generate(self, batch: AnswerBatch) -> list[str]:
        """The texts that validation scores."""
        raise NotImplementedError

    def assemble(
        self,
        device: torch.device,
        base: str | Path = "HuggingFaceTB/SmolVLM-256M-Instruct",
        revision: str | None = None,
        allow_remote_code: bool = False,
        prompt: str | None = None,
        tiling: bool | None = None,
        precision: str | None = None,
        lora: Settings | None = None,
        max_tokens: int | None = None,  # read by `build_datasets`
        gradient_checkpointing: bool = False,  # read by `restore`
    ) -> None:
        task, adapter = self.task, make("model.lora", lora, Lora)
        search = {name: value for name, value in task.search.items() if value is not None}
        make("search", search, Search)  # a mistake is refused before a download
        base_model = {"name": str(base), "revision": revision}
        if task.exported and (file := Path(task.exported, DESCRIPTION)).is_file():  # a resume
            base_model = read_json(file)["base"] | {"name": str(base)}
            if (weights := file.with_name(ADAPTER_WEIGHTS)).is_file():
                adapter = adapter.as_trained(safetensors.torch.load_file(weights))
        if task.init_from:
            start = load_model(
                task.init_from, device, allow_remote_code, precision, task.kind, trainable=True
            )
            require(
                isinstance(start, PretrainedModel),
                f"init_from={task.init_from} is not an adapter or a vision-language model.",
            )
            start = start.prompted(prompt, tiling)
        else:
            about = {"base": base_model, "device": device, "prompt": prompt, "tiling": bool(tiling)}
            build = loader_of({"loader": PRETRAINED_LOADERS[task.kind]}).build
            start = build(about, {}, Path(), allow_remote_code, precision)
        seed_all(task.seed)
        if not (model := with_trainable_adapter(start, adapter)):
            raise UserError(
                f"init_from={task.init_from} is not an adapter with these model.lora settings. "
                "Give the rank, alpha and targets in its adapter_config.json. Only plain LoRA on "
                "the text side trains further."
            )
        searched = make("search", model.default_search(model.network) | search, Search)
        self.restore(task.with_settings(replace(model, search=searched)))

    def restore(self, pipeline: Pretrained) -> None:
        self.pipeline, self.network = pipeline, pipeline.network
        self.scores = ValidationScores(self.task.scoring_tokenizer)
        if self.settings.get("gradient_checkpointing"):
            self.network.activation_checkpointing_enable()
            # Only reentrant checkpointing needs input gradients; the cached stage must have none.
            self.network.disable_input_require_grads()

    def training_step(self, batch: AnswerBatch, batch_index: int) -> Tensor:
        tokens = Tokens(*answer_logits(self.pipeline.prompter, batch.inputs, batch.answers))
        loss = F.cross_entropy(
            tokens.logits, tokens.targets, label_smoothing=self.task.label_smoothing
        )
        return log_cross_entropy(self, loss, tokens)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        require(
            self.network.dtype != torch.float16 or self.trainer.precision == "16-mixed",
            "With model.precision=float16, small gradients vanish unless the loss is scaled. Add "
            "trainer.precision=16-mixed.",
        )
        return super().configure_optimizers()

    def validation_step(self, batch: AnswerBatch, batch_index: int) -> dict[str, list[Outcome]]:
        tokens = Tokens(*answer_logits(self.pipeline.prompter, batch.inputs, batch.answers))
        return self.scores.add(batch, self.generate(batch), tokens)

    def on_validation_epoch_end(self) -> None:
        self.scores.log_to(self)

    def compilable_parts(self) -> Iterable[nn.Module]:
        return getattr(self.network.get_decoder(), "layers", [])

    def frozen_weights(self) -> Mapping[str, Tensor]:
        weights = self.network.state_dict(prefix="network.")
        return {name: weight for name, weight in weights.items() if "lora_" not in name}

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        if hasattr(self, "pipeline") and (stored := checkpoint.get("model")):
            stored["texts"] = with_current_targets(stored["texts"], self.pipeline)
        super().on_load_checkpoint(checkpoint)
        # A 4-bit layer saves its scales beside its weight, and cannot load them.
        for name in [name for name in checkpoint["state_dict"] if ".weight." in name]:
            del checkpoint["state_dict"][name]
