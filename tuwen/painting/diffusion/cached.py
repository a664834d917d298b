"""A pipeline's pictures, kept in the cache. An evaluation looks at each one several times."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from json import dumps, loads
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tuwen.painting.diffusion.painter import DiffusionPainter
from tuwen.painting.pipeline import Painter
from tuwen.storage.files import atomically
from tuwen.storage.fingerprints import model_fingerprint
from tuwen.storage.stages import cache_root, fingerprint
from tuwen.vision.photos import BadPhotoError, load_photo


@dataclass
class CachedPainter(Painter):
    painter: DiffusionPainter
    first_prompt: str  # whose picture shows the size

    @cached_property
    def folder(self) -> Path:
        own = self.painter
        weights = own.about.get("revision") or model_fingerprint(own.source)
        libraries = [version(name) for name in ("diffusers", "transformers", "torch")]
        settings = asdict(own.sampling) | own.settings
        key = [weights, own.about, settings, own.pipeline.device.type, libraries]
        return cache_root() / "drawn-pictures" / fingerprint(key)

    @cached_property
    def size(self) -> tuple[int, int]:
        return next(self.sample([self.first_prompt], [0])).size

    @property
    def image_size(self) -> int:
        return min(self.size)

    def to(self, device: torch.device) -> Self:
        return self

    def pictures(self, prompts: str | Iterable[str], *more: Any, **options: Any) -> Any:
        return self.painter.pictures(prompts, *more, **options)

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Image.Image]:
        return (self._picture(*pair) for pair in zip(prompts, seeds, strict=True))

    def _picture(self, prompt: str, seed: int) -> Image.Image:
        file = self.folder / f"{seed}-{fingerprint(prompt)}.png"
        with suppress(BadPhotoError):  # it is missing, or damaged
            picture = load_photo(file)
            picture.info = loads(picture.info["info"])
            return picture
        (picture,), metadata = self.painter.sample([prompt], [seed]), PngInfo()
        metadata.add_text("info", dumps(picture.info))  # as JSON, which keeps a seed a number
        with atomically(file) as partial:
            picture.save(partial, "png", pnginfo=metadata)
        return picture
