"""Where a model's frozen weights go, and in what precision: arguments of `from_pretrained`."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from tuwen.errors import require_choice, require_extra
from tuwen.hardware import has_fast_bfloat16
from tuwen.pretrained.fast_cpu import gains_from_packing
from tuwen.pretrained.packing import can_pack
from tuwen.storage.files import Json
from tuwen.storage.hub import quiet_transformers

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "4bit")
DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str = "auto"
    device_map: str | Mapping[str, object] | None = None  # in place of `device`
    may_pack: bool = False  # for inference alone

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, PRECISIONS)
        if isinstance(self.device_map, str):
            require_choice("--device-map", self.device_map, DEVICE_MAPS)
        if self.precision == "4bit":
            require_extra("4bit", "bitsandbytes")

    def packs(self, config: Json) -> bool:
        """Whether the model with this config.json takes the fast path for CPUs."""
        is_on_cpu = self.device.type == "cpu" and not self.device_map
        is_wanted = self.precision == "auto" and not has_fast_bfloat16(self.device)
        is_possible = self.may_pack and is_on_cpu and can_pack()
        return is_wanted and is_possible and gains_from_packing(config)

    def arguments(self) -> dict[str, object]:
        """transformers knows which layers and buffers of a model must stay in float32."""
        automatic = "bfloat16" if has_fast_bfloat16(self.device) else "float32"
        dtype = getattr(torch, automatic if self.precision in ("auto", "4bit") else self.precision)
        arguments = {"dtype": dtype, "device_map": self.device_map or {"": self.device}}
        if self.precision == "4bit":  # as in QLoRA, Dettmers et al. 2023
            arguments["quantization_config"] = quiet_transformers().BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        return arguments


def keep_differentiable(network: torch.nn.Module) -> None:
    """On some processors bitsandbytes would repack a 4-bit layer, and pass no more gradients."""
    for layer in network.modules():
        if "support_avx512bf16_for_cpu" in vars(layer):
            vars(layer)["support_avx512bf16_for_cpu"] = False
