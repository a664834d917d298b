"""word2vec for a vocabulary: trained on the training captions, or read from a file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tuwen.console import note
from tuwen.errors import UserError, first_line, require
from tuwen.storage.stages import cached_folder
from tuwen.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

SKIP_GRAM = {"sg": 1, "window": 5, "negative": 5, "epochs": 10, "min_count": 1, "seed": 0}


def train_word2vec(sentences: Sequence[Sequence[str]], size: int) -> Path:
    def build(folder: Path) -> None:
        from gensim.models import Word2Vec

        note(f"Training word2vec once on {len(sentences):,} captions.")
        model = Word2Vec(sentences, vector_size=size, workers=1, **SKIP_GRAM)  # 1: repeatable
        model.wv.save_word2vec_format(str(folder / "vectors.bin"), binary=True)

    return cached_folder("word2vec", [sentences, size, SKIP_GRAM], build) / "vectors.bin"


def embedding_table(path: Path, vocabulary: Vocabulary, size: int) -> Tensor:
    """A row for each token, at the unit scale of `nn.Embedding`; random where the file has none."""
    vectors = _read_vectors(path)
    require(
        vectors.vector_size == size,
        f"{path} holds vectors of {vectors.vector_size} numbers, not {size}. "
        f"Set model.word_size={vectors.vector_size}.",
    )
    words = [word for word in vocabulary.words if word in vectors]
    require(words, f"{path} has no word of the vocabulary. Is it for another language?")
    if len(words) < len(vocabulary.words):
        note(f"{path} has {len(words):,} of {len(vocabulary.words):,} words; the rest are random.")
    found = torch.from_numpy(vectors[words])
    scale = found.square().mean().sqrt()
    require(0 < scale < torch.inf, f"The vectors in {path} are all zero, or hold NaN or infinity.")
    table = torch.randn(len(vocabulary), size)
    table[vocabulary.encode(words)] = found / scale
    return table


def _read_vectors(path: Path) -> "KeyedVectors":
    from gensim.models import KeyedVectors
    from gensim.utils import open as open_compressed

    try:
        with open_compressed(str(path.absolute()), "rb") as file:
            has_header = re.fullmatch(rb"\s*\d+\s+\d+\s*", file.readline(100))  # GloVe has none
        return KeyedVectors.load_word2vec_format(
            str(path.absolute()), binary=".bin" in path.name.lower(), no_header=not has_header
        )
    except (OSError, ValueError, EOFError, TypeError, IndexError) as error:
        raise UserError(
            f"Cannot read word vectors from {path}: {first_line(error)}\n"
            "Expected word2vec's binary format (.bin), or UTF-8 text with no byte-order mark: "
            "on each line a word and its numbers, with one space between them and no empty line."
        ) from None
