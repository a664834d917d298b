"""The text side of a model such as SigLIP, whose vectors can be compared with a picture's."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.console import progress
from tuwen.errors import require
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.storage.stages import cached_folder

BATCH_SIZE = 32


def require_siglip(setting: str, name: str) -> None:
    """Others, such as CLIP, project their vectors after the layer that a backbone gives."""
    with loading(f"the model {name}"):
        kind = quiet_transformers().AutoConfig.from_pretrained(name).model_type
    require(kind == "siglip", f"{setting} must be a SigLIP model, and {name} is a {kind}.")


def embed_texts(name: str, texts: Sequence[str], weights_key: str, device: torch.device) -> Tensor:
    """Of unit length, through the cache."""

    @torch.no_grad()
    def build(folder: Path) -> None:
        transformers = quiet_transformers()
        with loading(f"the model {name}"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).to(device)
        batches, embedded = range(0, len(texts), BATCH_SIZE), []
        for start in progress(batches, "texts", len(batches), unit="batch"):
            batch = list(texts[start : start + BATCH_SIZE])
            # SigLIP was trained on padded text, and reads its last position.
            tokens = tokenizer(batch, padding="max_length", truncation=True, return_tensors="pt")
            embedded.append(model.text_model(tokens["input_ids"].to(device)).pooler_output.cpu())
        tensors = {"embeddings": F.normalize(torch.cat(embedded))}
        safetensors.torch.save_file(tensors, folder / "texts.safetensors")

    folder = cached_folder("text-embeddings", [weights_key, texts], build)
    return safetensors.torch.load_file(folder / "texts.safetensors")["embeddings"]
