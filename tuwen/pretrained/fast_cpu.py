"""Faster inference on a CPU with no bfloat16 units. See docs/pretrained.md."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors import safe_open
from torch import nn

from tuwen.pretrained.packing import pack_linear_layers
from tuwen.storage.files import Json

if TYPE_CHECKING:
    from transformers import PreTrainedModel

FAMILIES = ("idefics3", "smolvlm")  # other models' code may read a layer's weight itself
MIN_WIDTH = 256  # a narrower model's weights stay in the processor's cache anyway


def gains_from_packing(config: Json) -> bool:
    is_wide = config.get("text_config", {}).get("hidden_size", MIN_WIDTH) >= MIN_WIDTH
    is_known = config.get("model_type") in FAMILIES and "auto_map" not in config
    return is_known and is_wide and "quantization_config" not in config


def lossless_dtype(folder: Path) -> torch.dtype:
    """The smallest that holds the checkpoint's weights. Its config may name another."""
    stored = set()
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as weights:
            stored |= {weights.get_slice(name).get_dtype() for name in weights.keys()}  # noqa: SIM118
    return torch.bfloat16 if stored == {"BF16"} else torch.float32


@torch.no_grad()
def speed_up(network: "PreTrainedModel") -> None:
    """Converts the text side now, and the image encoder when it is first used."""
    encoder = network.base_model.vision_model
    pack_linear_layers(network, but=encoder)
    waiting = {each.weight for each in encoder.modules() if isinstance(each, nn.Linear)}
    for weight in network.parameters():  # copies, so that the checkpoint's file is unmapped
        weight.data = weight.to(weight.dtype if weight in waiting else torch.float32, copy=True)

    def convert(encoder: nn.Module, _: object) -> None:
        hook.remove()
        pack_linear_layers(encoder)

    hook = encoder.register_forward_pre_hook(convert)
