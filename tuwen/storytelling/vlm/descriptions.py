"""A captioner's descriptions of photos, for a storyteller that reads text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import torch

from tuwen.data.records import Record
from tuwen.errors import require
from tuwen.hardware import has_fast_bfloat16
from tuwen.memory import release_freed_memory
from tuwen.storage.fingerprints import model_fingerprint
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.storage.model_hub import is_repository_id
from tuwen.storage.stages import cached_each
from tuwen.vision.photos import Photo


class _Captioner(Protocol):
    def caption(self, photos: Sequence[Photo], batch_size: int, seed: int) -> list[str]: ...


@dataclass(frozen=True)
class Describer:
    """Loads its captioner when a photo first needs it."""

    name: str
    device: torch.device

    def __post_init__(self) -> None:
        require(
            self.name in SHIPPED_MODELS or is_repository_id(self.name),
            f"A storyteller stores its captioner's name, so {self.name} will not do. Give one "
            "that comes with tuwen, such as everyday or zh, or a name on the hub.",
        )

    def describe(self, photos: Sequence[Photo]) -> list[str]:
        captions = self._captioner.caption(photos, batch_size=1, seed=0)
        release_freed_memory()  # before the model that ranks the sentences is loaded
        return captions

    def describe_records(self, records: Sequence[Record]) -> dict[str, str]:
        """By fingerprint, through the cache."""
        if not (paths := {record.fingerprint: record.path for record in records}):
            return {}
        bfloat16 = has_fast_bfloat16(self.device)
        fast_path = getattr(self._captioner, "fast_path", None)
        key = model_fingerprint(self._source, bfloat16=bfloat16, fast_path=fast_path)
        found = cached_each("descriptions", key, [*paths], lambda k: self.describe([paths[k]])[0])
        return dict(zip(paths, found, strict=True))

    @property
    def _source(self) -> str | Path:
        """A folder of the user's that is called `everyday` is another model."""
        return SHIPPED_MODELS.get(self.name, self.name)

    @cached_property
    def _captioner(self) -> _Captioner:
        return load_model(self._source, self.device, kind="captioner")
