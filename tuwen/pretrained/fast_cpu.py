"""Faster inference on a CPU, for the SmolVLM family. See docs/pretrained.md."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors import safe_open
from torch import nn

from tuwen.memory import release_freed_memory
from tuwen.pretrained.onnx_encoder import OnnxEncoder
from tuwen.pretrained.packing import pack_linear_layers
from tuwen.storage.files import Json
from tuwen.storage.stages import fingerprint

if TYPE_CHECKING:
    from transformers import PreTrainedModel

FAMILIES, ACTIVATION = ("idefics3", "smolvlm"), "gelu_pytorch_tanh"
MIN_WIDTH = 256  # a narrower model's weights stay in the processor's cache anyway
# By `encoder_fingerprint`. Add an encoder only with its scores in docs/results.md.
UNHARMED_BY_INT8 = {"3fc7125567473a764a5c1e692c1aaeae": "SmolVLM-256M-Instruct"}


def is_supported(config: Json) -> bool:
    """Other models have other image encoders, and their code may read a layer's weight itself."""
    is_siglip = config.get("vision_config", {}).get("hidden_act", ACTIVATION) == ACTIVATION
    is_plain = not config.keys() & {"auto_map", "quantization_config"}
    return config.get("model_type") in FAMILIES and is_siglip and is_plain


def is_wide(config: Json) -> bool:
    return config.get("text_config", {}).get("hidden_size", MIN_WIDTH) >= MIN_WIDTH


def lossless_dtype(folder: Path) -> torch.dtype:
    """The smallest that holds the checkpoint's weights. Its config may name another."""
    stored = set()
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as weights:
            stored |= {weights.get_slice(name).get_dtype() for name in weights.keys()}  # noqa: SIM118
    return torch.bfloat16 if stored == {"BF16"} else torch.float32


def encoder_fingerprint(encoder: nn.Module) -> str:
    """Of the start of each weight. It is the same in a copy whose text side was fine-tuned."""
    return fingerprint([weight.flatten()[:16].tolist() for weight in encoder.parameters()])


@torch.no_grad()
def speed_up(network: "PreTrainedModel", forces_int8: bool) -> str:
    """Converts the network in place, and names the precision that it then has."""
    encoder = network.base_model.vision_model
    is_int8 = forces_int8 or encoder_fingerprint(encoder) in UNHARMED_BY_INT8
    network.base_model.vision_model = OnnxEncoder(encoder, is_int8)
    pack_linear_layers(network)
    # These are copies, so that the checkpoint's file is no longer mapped into memory.
    for weight in network.parameters():
        weight.data = weight.to(torch.float32, copy=True)
    for weight in encoder.encoder.parameters():
        weight.data = weight.clone()
    release_freed_memory()
    return f"{'int8' if is_int8 else 'float32'} image encoder and float16 text weights"
