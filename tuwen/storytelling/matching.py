"""How well texts match an album's photos, by an image-text model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from torch import Tensor

from tuwen.vision.photos import Photo
from tuwen.vision.text_matching import MULTILINGUAL_SIGLIP, SIGLIP, ImageTextModel

MODELS = {"en": SIGLIP, "other": MULTILINGUAL_SIGLIP}


@dataclass
class AlbumMatcher:
    """Loads no model until it is asked, and encodes each photo once."""

    photos: Sequence[Photo]
    device: torch.device
    _vectors: dict[str, Tensor] = field(default_factory=dict)

    def cosines(self, name: str, texts: Sequence[str], cached: bool = False) -> Tensor:
        """[texts, photos]. `cached` is for texts that every album is matched with."""
        model = _image_text_model(name, self.device)
        if name not in self._vectors:
            self._vectors[name] = model.encode_photos(self.photos)
        return (model.cached_texts if cached else model.encode_texts)(texts) @ self._vectors[name].T


@lru_cache(maxsize=len(MODELS))
def _image_text_model(name: str, device: torch.device) -> ImageTextModel:
    return ImageTextModel(name, device).keyed_by_revision()
