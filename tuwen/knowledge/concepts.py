"""Concepts from an open-vocabulary model such as SigLIP, among the training stories' words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.console import progress
from tuwen.errors import require
from tuwen.hub import loading, quiet_transformers
from tuwen.stages import cached_folder
from tuwen.text.content_words import nouns_and_verbs
from tuwen.vision.backbone import Backbone

PROMPT, BATCH_SIZE = "this is a photo of {}.", 32
# Auxiliaries, and the placeholders that VIST has for names: nothing that a photo could show.
NOT_VISIBLE = (
    "be am is are was were been being have has had having do does did done get got 's "
    "male female location organization"
)


@dataclass(frozen=True)
class ConceptTagger:
    """Keeps the words' embeddings, so that tagging a photo needs only the image network."""

    backbone: Backbone
    words: list[str]
    embeddings: Tensor  # [words, size], of unit length

    def concepts(self, vector: Tensor, count: int) -> list[str]:
        best = (self.embeddings @ vector).topk(min(count, len(self.words))).indices
        return [self.words[number] for number in best.tolist()]


def concept_words(sentences: Sequence[str], min_count: int, max_words: int) -> list[str]:
    hidden = set(NOT_VISIBLE.split())
    counts = Counter(
        w for words in nouns_and_verbs(sentences, "en") for w in words if w not in hidden
    )
    words = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))
    require(words, f"No noun or verb occurs {min_count} times. Lower concepts.min_count.")
    return words[:max_words]


def embed_words(name: str, words: Sequence[str], weights_key: str) -> Tensor:
    @torch.no_grad()
    def build(folder: Path) -> None:
        transformers = quiet_transformers()
        with loading(f"the concept model {name}"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
        batches, embedded = range(0, len(words), BATCH_SIZE), []
        for start in progress(batches, "concept words", len(batches), unit="batch"):
            prompts = [PROMPT.format(word) for word in words[start : start + BATCH_SIZE]]
            # SigLIP was trained on padded text, and reads its last position.
            tokens = tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt")
            embedded.append(model.text_model(tokens["input_ids"]).pooler_output)
        tensors = {"embeddings": F.normalize(torch.cat(embedded))}
        safetensors.torch.save_file(tensors, folder / "words.safetensors")

    folder = cached_folder("concept-words", [weights_key, PROMPT, words], build)
    return safetensors.torch.load_file(folder / "words.safetensors")["embeddings"]
