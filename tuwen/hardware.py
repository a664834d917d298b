"""Choosing a device and a precision from the machine."""

import os

import torch

from tuwen.errors import UserError, first_line

# In bfloat16 on a CPU, torch keeps a kernel for each of the last 1,024 shapes. Batches of text
# seldom repeat one, and the kept kernels pin gigabytes of memory. Both are read on first use.
for _capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_capacity, "128")


def pick_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"Cannot use the device {name}: {first_line(error)} Try cpu.") from None


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without its own units a processor emulates bfloat16, more slowly than it runs float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(units.get("avx512_bf16") or units.get("amx_bf16"))
