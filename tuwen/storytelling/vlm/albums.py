"""An album as a chat model's inputs. Each photo is its pixels, its description, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from tuwen.data.records import Record
from tuwen.pretrained.inputs import is_pixels, joined_image_tokens
from tuwen.pretrained.prompter import Prompter
from tuwen.storage.tensor_cache import TensorFiles, Tensors
from tuwen.storytelling.vlm.occasions import with_occasion
from tuwen.vision.photos import Photo, load_photo

INPUTS = ("pixels", "descriptions", "both")


class AlbumPhoto(NamedTuple):
    """What the model reads of a photo."""

    pixels: Photo | Record | None
    description: str


@dataclass(frozen=True)
class AlbumReader:
    prompter: Prompter
    image_tokens: TensorFiles | None = None  # of the photos that are given as records

    def __call__(self, album: Sequence[AlbumPhoto], occasion: str | None = None) -> Tensors:
        parts: list[str | Image.Image] = []
        for number, (pixels, description) in enumerate(album, start=1):
            parts.append(f"Photo {number}:")
            if pixels is not None:
                parts.append(load_photo(pixels.path if isinstance(pixels, Record) else pixels))
            parts.append(f" {description}\n" if description else "\n")
        inputs = self.prompter.chat_inputs([*parts, with_occasion(self.prompter.prompt, occasion)])
        records = [pixels for pixels, _ in album if isinstance(pixels, Record)]
        if not (self.image_tokens and records):
            return inputs
        tokens = joined_image_tokens([self.image_tokens.read(r.fingerprint) for r in records])
        # LLaVA-OneVision gives a photo fewer tokens in an album than alone, as it was cached.
        places = inputs["input_ids"] == self.prompter.network.config.image_token_id
        if places.sum() != sum(each.shape[:-1].numel() for each in tokens.values()):
            return inputs
        return {name: each for name, each in inputs.items() if not is_pixels(name)} | tokens
