"""A model of transformers with its prompt, its search and any adapter, for any task."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

import torch

from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.pretrained.base_model import BaseModel
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.prompter import Prompter

if TYPE_CHECKING:
    from peft import PeftModel
    from transformers import PreTrainedModel


@dataclass
class PretrainedModel:
    base: BaseModel
    prompter: Prompter
    search: Search
    precision: str = "auto"  # of the frozen weights
    lora: Lora | None = None
    adapter: "PeftModel" = None  # None until `lora`, or a peft folder, adds its layers
    image_side: object = None  # cache key of an external adapter, which may change the encoder
    has_device_map: bool = False
    fast_path: str | None = None  # its precision, once converted for a CPU with `lora` merged

    @staticmethod
    def default_search(network: "PreTrainedModel") -> dict[str, Any]:
        raise NotImplementedError

    @property
    def network(self) -> "PreTrainedModel":
        return self.prompter.network

    @property
    def loaded_precision(self) -> str:
        """What `precision` resolved to on this machine."""
        if self.fast_path:
            return self.fast_path
        dtype = str(self.network.dtype).removeprefix("torch.")
        return f"4bit, {dtype}" if self.precision == "4bit" else dtype

    @property
    def image_side_key(self) -> object:
        """Identifies the weights that make its image tokens."""
        weights = self.base.weights_fingerprint
        if self.fast_path:
            return [weights, self.fast_path, version("onnxruntime")]
        return [weights, self.image_side] if self.image_side else weights

    def adapted(self, lora: Lora) -> Self:
        require(not self.fast_path, "To add an adapter, load the model with precision='float32'.")
        lora = lora.for_network(self.network)
        return replace(self, lora=lora, adapter=lora.adapt(self.network))

    def to(self, device: torch.device) -> Self:
        """The weights keep the precision that they were loaded in."""
        require(
            not self.fast_path or torch.device(device).type == "cpu",
            f"This model's weights are packed for the CPU. Load it with device='{device}'.",
        )
        if not self.has_device_map:
            self.network.to(device)
        return self

    def prompted(self, prompt: str | None = None, tiling: bool | None = None) -> Self:
        prompt = self.prompter.prompt if prompt is None else prompt
        tiling = self.prompter.tiling if tiling is None else tiling
        prompter = Prompter(self.network, self.prompter.processor, prompt, tiling)
        return replace(self, prompter=prompter)

    def facts(self) -> dict[str, object]:
        """What metrics.json records under `base_model`."""
        prompter = self.prompter
        asked = {"prompt": prompter.prompt, "tiling": prompter.tiling}
        return vars(self.base) | asked | {"precision": self.loaded_precision}

    def parts(self) -> dict[str, str]:
        """For a model card."""
        base, lora = self.base, self.lora
        return {
            "base model": f"`{base.name}`" + f", revision `{base.revision}`" * bool(base.revision),
            **({"adapter": f"LoRA of rank {lora.rank}, stored here"} if lora else {}),
            "prompt": self.prompter.prompt or "none",
            "tiling": "on" if self.prompter.tiling else "off",
        }
