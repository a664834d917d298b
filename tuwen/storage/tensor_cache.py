"""A cached stage that keeps some named tensors for each item, in shapes that may differ."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor, distributed

from tuwen.console import progress
from tuwen.processes import is_distributed
from tuwen.storage.files import atomically
from tuwen.storage.stages import discard_damaged, locked_entry

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class TensorFiles:
    folder: Path

    def file(self, item: str) -> Path:
        return self.folder / item[:2] / f"{item}.safetensors"

    def read(self, item: str) -> Tensors:
        return safetensors.torch.load(self.file(item).read_bytes())


def is_intact(file: Path) -> bool:
    """Whether a cached safetensors file exists and opens. A damaged one is removed."""
    try:
        with safetensors.safe_open(file, "pt"):
            return True
    except FileNotFoundError:
        return False
    except safetensors.SafetensorError:
        discard_damaged(file)
        return False


def cached_tensors(
    stage: str, key: object, items: Iterable[str], compute: Callable[[str], Tensors]
) -> TensorFiles:
    """An item is a fingerprint. Each is written whole, so a kill loses at most one."""
    with ExitStack() as held:
        files = TensorFiles(held.enter_context(locked_entry(stage, key)))
        missing = [item for item in dict.fromkeys(items) if not is_intact(files.file(item))]
        if is_distributed():  # each process starts at a place of its own, and skips what is done
            held.close()
            start = len(missing) * distributed.get_rank() // distributed.get_world_size()
            missing = missing[start:] + missing[:start]
        for item in progress(missing, stage, len(missing)):
            if not files.file(item).exists():
                tensors = {name: each.cpu().contiguous() for name, each in compute(item).items()}
                with atomically(files.file(item)) as partial:
                    partial.write_bytes(safetensors.torch.save(tensors))
    return files
