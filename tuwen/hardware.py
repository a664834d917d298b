"""Choosing a device, a precision and batch sizes from the machine."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, cast

import torch
from torch.nn.utils.rnn import PackedSequence

from tuwen.errors import UserError, first_line, require

# In bfloat16 on a CPU, torch keeps a kernel for each of the last 1,024 shapes. Batches of text
# seldom repeat one, and the kept kernels pin gigabytes of memory. Both are read on first use.
_CAPACITIES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"} - os.environ.keys()
os.environ.update(dict.fromkeys(_CAPACITIES, "128"))

MAX_LAYER_WEIGHTS, MAX_WORKERS = 10**9, 8
CPU_BATCH_SIZE, MAX_BATCH_SIZE = 16, 256


def keep_all_kernels() -> None:
    """Enlarges the kernel cache, for a step with fixed shapes and over 128 kernels."""
    os.environ.update(dict.fromkeys(_CAPACITIES, "1024"))


def pick_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        if torch.backends.mps.is_available():
            return torch.device("mps")
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"Cannot use the device {name}: {first_line(error)} Try cpu.") from None


def inference_batch_size(device: torch.device) -> int:
    """A power of two: on a GPU, up to four pictures for each gigabyte."""
    if device.type != "cuda":
        return CPU_BATCH_SIZE
    fitting = 4 * round(torch.cuda.get_device_properties(device).total_memory / 2**30)
    return min(MAX_BATCH_SIZE, 2 ** (max(CPU_BATCH_SIZE, fitting).bit_length() - 1))


def started_tasks() -> int:
    """How many times SLURM started this command."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))  # a batch script is no step


def loader_workers() -> int:
    """The cores per GPU, less one for the main process. On a CPU, training needs them all."""
    if not (gpus := torch.cuda.device_count()):
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    slurm_cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) if started_tasks() > 1 else 0
    return max(0, min(MAX_WORKERS, (slurm_cores or (cores or 1) // gpus) - 1))


@contextmanager
def refusing_huge_layers() -> Iterator[None]:
    """Refuses a mistyped size before it fills the memory: new weights are not yet paged in."""
    remedy = "Lower the model's sizes."

    def check(layer: torch.nn.Module, name: str, weight: torch.nn.Parameter) -> None:
        count = 0 if weight.is_meta or torch.nn.parameter.is_lazy(weight) else weight.numel()
        is_pretrained = not weight.requires_grad or hasattr(weight, "_is_hf_initialized")
        require(
            count <= MAX_LAYER_WEIGHTS or is_pretrained,
            f"A {type(layer).__name__} layer would have {count:,} weights, and the limit is "
            f"{MAX_LAYER_WEIGHTS:,}. {remedy}",
        )

    with torch.nn.modules.module.register_module_parameter_registration_hook(check):
        try:
            yield
        except RuntimeError as error:
            if not (requested := re.search(r"can't allocate memory.*?(\d+) bytes", str(error))):
                raise
            raise UserError(
                f"There is no room for {int(requested[1]) / 1e9:,.0f} GB. {remedy}"
            ) from None


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without hardware support, a processor emulates bfloat16 more slowly than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(units.get("avx512_bf16") or units.get("amx_bf16"))


def run_recurrent(layer: torch.nn.Module, inputs: PackedSequence, state: object = None) -> Any:
    """In float32 on CUDA. Under any autocast cuDNN computes in float16, with no loss scaling."""
    if not inputs.data.is_cuda:
        return layer(inputs, state)
    with torch.autocast("cuda", enabled=False):
        return layer(inputs.float(), state)


@contextmanager
def tf32(device: torch.device, enabled: bool = True) -> Iterator[None]:
    """Sets TF32 for a GPU's float32 matmuls, by torch's older API, which Lightning reads."""
    if device.type != "cuda":
        yield
        return
    before = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("high" if enabled else "highest")
    torch.backends.cudnn.allow_tf32 = enabled
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before[0])
        torch.backends.cudnn.allow_tf32 = before[1]


@contextmanager
def fast_float32(device: torch.device) -> Iterator[None]:
    """Multiply matrices with oneDNN, which on AMD's processors is twice as fast as MKL.

    torch's only switch for that also permits bfloat16, so we check that float32 is kept.
    """
    applies = device.type == "cpu" and has_fast_bfloat16(device) and _onednn_keeps_float32()
    with _onednn() if applies else nullcontext():
        yield


@contextmanager
def _onednn() -> Iterator[None]:
    matmul = cast(Any, torch.backends.mkldnn).matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before


@cache
def _onednn_keeps_float32() -> bool:
    probe = torch.full((256, 256), 1 + 2**-20, dtype=torch.float32, device="cpu")
    with _onednn(), torch.autocast("cpu", enabled=False):
        return (probe @ torch.eye(256).to(probe)).equal(probe)
