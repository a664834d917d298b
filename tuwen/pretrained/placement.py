"""Where a model's frozen weights go, and in what precision: arguments of `from_pretrained`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from tuwen.errors import require, require_choice, require_extra
from tuwen.hardware import has_fast_bfloat16
from tuwen.pretrained.fast_cpu import UNHARMED_BY_INT8, is_supported, is_wide
from tuwen.pretrained.packing import can_pack
from tuwen.storage.files import Json
from tuwen.storage.hub import quiet_transformers
from tuwen.storage.model_folder import PRETRAINED_LOADERS, describe_model

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8", "4bit")
DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str = "auto"
    device_map: str | Mapping[str, object] | None = None  # in place of `device`
    may_convert: bool = False  # into a network that can neither train nor be stored

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, PRECISIONS)
        if isinstance(self.device_map, str):
            require_choice("--device-map", self.device_map, DEVICE_MAPS)
        if self.precision == "4bit":
            require_extra("4bit", "bitsandbytes")

    def takes_fast_path(self, config: Json) -> bool:
        """Whether the model with this config.json is converted, as fast_cpu.py does it."""
        is_on_cpu = self.device.type == "cpu" and not self.device_map
        needs = {
            "is for inference, with no adapter or with one that tuwen trained": self.may_convert,
            "is for models of the SmolVLM family": is_supported(config),
            "needs --device cpu": is_on_cpu,
            "needs an x86 processor with AVX2": can_pack(),
        }
        if self.precision == "int8":
            for need, is_met in needs.items():
                require(is_met, f"The precision int8 {need}. Leave it at auto.")
            return True
        is_possible = self.precision == "auto" and all(needs.values())
        return is_possible and is_wide(config) and not has_fast_bfloat16(self.device)

    def arguments(self) -> dict[str, object]:
        """transformers knows which layers and buffers of a model must stay in float32."""
        automatic = "bfloat16" if has_fast_bfloat16(self.device) else "float32"
        is_automatic = self.precision in ("auto", "int8", "4bit")
        dtype = getattr(torch, automatic if is_automatic else self.precision)
        arguments = {"dtype": dtype, "device_map": self.device_map or {"": self.device}}
        if self.precision == "4bit":  # as in QLoRA, Dettmers et al. 2023
            arguments["quantization_config"] = quiet_transformers().BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        return arguments


def auto_precision_key(
    model: str | Path, device: torch.device, device_map: object = None
) -> object:
    """All that decides what `auto` means for a stored model, for a fingerprint before it loads."""
    has_bfloat16 = has_fast_bfloat16(device)
    is_pretrained = describe_model(model)[1].get("loader") in PRETRAINED_LOADERS.values()
    if is_pretrained and device.type == "cpu" and can_pack() and not (has_bfloat16 or device_map):
        return ["auto", "fast path", *UNHARMED_BY_INT8]
    return ["auto", has_bfloat16]


def keep_differentiable(network: torch.nn.Module) -> None:
    """On some processors bitsandbytes would repack a 4-bit layer, and pass no more gradients."""
    for layer in network.modules():
        if "support_avx512bf16_for_cpu" in vars(layer):
            vars(layer)["support_avx512bf16_for_cpu"] = False
