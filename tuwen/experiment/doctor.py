"""What this machine has for tuwen, and the remedy for what it lacks."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib.util import find_spec

import torch

import tuwen
from tuwen.errors import first_line
from tuwen.hardware import has_fast_bfloat16, inference_batch_size, loader_workers, pick_device
from tuwen.metrics.java import JavaError, ptb_tokenize
from tuwen.storage.stages import cache_root

EXTRAS = {
    "optuna": "optuna",
    "parquet": "pyarrow",
    "serve": "litserve",
    "slurm": "submitit",
    "tensorboard": "tensorboard",
    "ui": "gradio",
}
OTHER_BUILD = "Install a build of PyTorch that suits it: see the README."


def examine() -> Iterator[tuple[str, str]]:
    device, cuda = pick_device(), torch.version.cuda
    yield "tuwen", f"{tuwen.__version__}, on Python {platform.python_version()}"
    yield "PyTorch", f"{torch.__version__}, built {f'for CUDA {cuda}' if cuda else 'without CUDA'}"
    yield from (("device", finding) for finding in _devices())
    has_bfloat16 = has_fast_bfloat16(device)
    yield "precision", "bf16-mixed" if has_bfloat16 else "32-true, as it has no bfloat16 units"
    batches = f"features are extracted {inference_batch_size(device)} photos at a time"
    yield "loading", f"{loader_workers()} loader workers; {batches}"
    yield "Java", _java()
    for extra, module in EXTRAS.items():
        remedy = f"is missing. In tuwen's folder, run: pip install -e '.[{extra}]'"
        yield "extra", f"{extra} {'is installed' if find_spec(module) else remedy}"
    yield "cache", _cache()


def _devices() -> Iterator[str]:
    yield f"cpu, with {torch.get_num_threads()} threads"
    if torch.backends.mps.is_available():
        yield "mps"
    if not torch.cuda.is_available():
        has_driver = shutil.which("nvidia-smi")
        yield (
            f"NVIDIA's driver is here, but no GPU answers. {OTHER_BUILD}"
            if has_driver
            else "no CUDA GPU"
        )
        return
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        about = f"cuda:{number}, {gpu.name} with {gpu.total_memory / 2**30:.0f} GiB"
        try:
            torch.ones(1, device=number).add(1).item()
            yield about
        except RuntimeError as error:
            yield f"{about}, fails: {first_line(error)}. {OTHER_BUILD}"


def _java() -> str:
    try:
        ptb_tokenize(["a test"])
    except JavaError as error:
        return f"{error}. METEOR and the standard English tokeniser need it."
    return f"works, from {shutil.which('java')}"


def _cache() -> str:
    root = cache_root()
    nearest = next(path for path in (root, *root.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"{root} cannot be written. Point TUWEN_CACHE at another folder."
    return f"{root}, with {shutil.disk_usage(nearest).free / 1e9:,.0f} GB free"
