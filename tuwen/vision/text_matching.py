"""CLIP and SigLIP, whose vectors of a photo and of a text can be compared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.console import note
from tuwen.errors import require
from tuwen.hardware import fast_float32, inference_batch_size, pick_device
from tuwen.storage.files import read_json
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.storage.model_hub import (
    TRANSFORMERS_CONFIG,
    download_file,
    download_weights,
    is_repository_id,
)
from tuwen.storage.row_cache import cached_rows
from tuwen.storage.stages import fingerprint, weights_fingerprint
from tuwen.text.chinese import has_han
from tuwen.vision.photos import Crop, Photo, load_photo

SIGLIP = "google/siglip-base-patch16-224"
MULTILINGUAL_SIGLIP = "google/siglip2-base-patch16-224"
KINDS = ("clip", "chinese_clip", "siglip", "siglip2")


class ImageTextModel:
    """Its vectors are of unit length and in float32, from the model's own preprocessing."""

    def __init__(self, name: str, device: str | torch.device = "auto") -> None:
        transformers, self.device = quiet_transformers(), pick_device(device)
        with loading(f"the model {name}"):
            is_remote = is_repository_id(name)
            folder = download_file(name, TRANSFORMERS_CONFIG).parent if is_remote else Path(name)
            self.kind = read_json(folder / TRANSFORMERS_CONFIG).get("model_type")
            require(self.kind in KINDS, f"{name} is a {self.kind}, not a CLIP or SigLIP model.")
            if is_remote:
                download_weights(name, folder.name, with_code=False)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            self.processor = transformers.AutoImageProcessor.from_pretrained(folder)
            network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        self.name, self.network = name if is_remote else folder.name, network.to(self.device)
        self.is_siglip = self.kind.startswith("siglip")
        self.max_tokens = network.config.text_config.max_position_embeddings

    @cached_property
    def weights_key(self) -> str:
        return weights_fingerprint(self.network.state_dict().values())

    def keyed_by(self, *facts: str) -> Self:
        """In place of a hash of the weights, which would read them all into memory."""
        self.weights_key = fingerprint([*facts])
        return self

    def keyed_by_revision(self) -> Self:
        """For a hub's model, whose folder is named after its revision."""
        return self.keyed_by(self.name, Path(self.network.name_or_path).name)

    def text_in_bfloat16(self) -> Self:
        """For many training sentences, where it is twice as fast. Scores keep float32."""
        self.keyed_by(self.weights_key, "bfloat16")
        self.network.text_model.to(torch.bfloat16)
        return self

    def require_readable(self, texts: Sequence[str], remedy: str = MULTILINGUAL_SIGLIP) -> None:
        tokens = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
        unread = [
            text
            for text, numbers in zip(texts, tokens, strict=True)
            if self.tokenizer.unk_token_id in numbers or (self.kind == "clip" and has_han(text))
        ]
        require(
            2 * len(unread) <= len(texts),
            f"{self.name} cannot read texts such as {unread and unread[0]!r:.60}. Choose a model "
            f"for their language, such as {remedy}.",
        )

    def are_cut(self, texts: Sequence[str], what: str = "texts") -> list[bool]:
        """Whether each is longer than the model reads, with its start and end tokens."""
        tokens = self.tokenizer(self._as_read(texts), verbose=False)["input_ids"] if texts else []
        cut = [len(numbers) > self.max_tokens for numbers in tokens]
        if any(cut):
            note(
                f"{self.name} reads {self.max_tokens} tokens of a text, so {sum(cut):,} of "
                f"{len(cut):,} {what} are cut."
            )
        return cut

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        # SigLIP was trained on padded lower-case text with no mask, and reads its last position.
        inputs = self.tokenizer(
            self._as_read(texts),
            padding="max_length" if self.is_siglip else "longest",
            truncation=True,
            max_length=self.max_tokens,
            return_attention_mask=not self.is_siglip,
            return_tensors="pt",
        )
        return self._vectors(self.network.get_text_features, inputs)

    def encode_photos(self, photos: Sequence[Photo | Crop]) -> Tensor:
        inputs = self.processor([load_photo(each, 512) for each in photos], return_tensors="pt")
        return self._vectors(self.network.get_image_features, inputs)

    def cached_texts(self, texts: Sequence[str]) -> Tensor:
        keys = [fingerprint(text) for text in texts]
        return self._cached("text", keys, dict(zip(keys, texts, strict=True)), self.encode_texts)

    def cached_photos(self, photos: Sequence[Path], fingerprints: Sequence[str]) -> Tensor:
        by_key = dict(zip(fingerprints, photos, strict=True))
        return self._cached("photo", fingerprints, by_key, self.encode_photos)

    def match_probability(self, cosines: Tensor) -> Tensor:
        """SigLIP's own, which needs no rival text."""
        scale, bias = self.network.logit_scale.exp().item(), self.network.logit_bias.item()
        return torch.sigmoid(scale * cosines + bias)

    def _as_read(self, texts: Sequence[str]) -> list[str]:
        return [text.lower() if self.is_siglip else text for text in texts]

    @torch.no_grad()
    def _vectors(self, tower: Callable[..., Any], inputs: Any) -> Tensor:
        with fast_float32(self.device), torch.autocast(self.device.type, enabled=False):
            return F.normalize(tower(**inputs.to(self.device)).pooler_output.float()).cpu()

    def _cached(
        self,
        unit: str,
        keys: Sequence[str],
        inputs: Mapping[str, Any],
        encode: Callable[[Sequence[Any]], Tensor],
    ) -> Tensor:
        size = inference_batch_size(self.device)

        def compute(missing: Sequence[str]) -> Iterator[np.ndarray]:
            for start in range(0, len(missing), size):
                yield from encode([inputs[k] for k in missing[start : start + size]]).numpy()

        shape, doing = tuple(self.encode_texts(["a"]).shape[1:]), f"Running {self.name} over"
        rows = cached_rows(
            f"{unit}-vectors", self.weights_key, "float32", shape, keys, compute, doing, unit, size
        )
        return torch.from_numpy(rows.read(keys))


def require_siglip(setting: str, name: str) -> None:
    """Others, such as CLIP, project their vectors after the layer that a backbone gives."""
    with loading(f"the model {name}"):
        kind = quiet_transformers().AutoConfig.from_pretrained(name).model_type
    require(kind == "siglip", f"{setting} must be a SigLIP model, and {name} is a {kind}.")


def text_model(name: str, weights_key: str, device: torch.device) -> ImageTextModel:
    """For a caller that has the weights' fingerprint already."""
    return ImageTextModel(name, device).keyed_by(name, weights_key)


def embed_texts(name: str, texts: Sequence[str], weights_key: str, device: torch.device) -> Tensor:
    return text_model(name, weights_key, device).cached_texts(texts)
