"""Choosing a device and a precision from the machine."""

import torch

from tuwen.errors import UserError, first_line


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
