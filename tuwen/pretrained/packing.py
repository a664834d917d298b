"""Linear layers whose weights are packed in float16, for inference on a CPU.

Generating a token reads every weight once, so half the bytes take half the time. The arithmetic
stays in float32, and float16 holds a bfloat16 checkpoint's weights all but exactly.
"""

import torch
from torch import Tensor, nn


def can_pack() -> bool:
    """torch has these kernels, which are FBGEMM's, for x86 alone."""
    has_avx2 = bool(torch.cpu.get_capabilities().get("avx2"))
    return has_avx2 and torch.backends.quantized.engine in ("x86", "fbgemm")


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        bias = None if bias is None else bias.float()
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self.packed)


def pack_linear_layers(parent: nn.Module) -> None:
    """Merges LoRA's layers too. It goes layer by layer, so as never to hold all in float32."""
    for name in [name for name, _ in parent.named_children()]:
        layer = getattr(parent, name)
        if type(layer) is nn.Linear:
            setattr(parent, name, PackedLinear(layer.weight, layer.bias))
        elif type(base := getattr(layer, "base_layer", None)) is nn.Linear:
            merged = base.weight.float() + layer.get_delta_weight("default")
            setattr(parent, name, PackedLinear(merged, base.bias))
        else:
            pack_linear_layers(layer)
