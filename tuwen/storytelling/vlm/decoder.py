"""A chat model that answers an album with a numbered line for each photo."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tuwen.pretrained.answers import read_prefix
from tuwen.pretrained.prompter import Prompter
from tuwen.storage.tensor_cache import Tensors
from tuwen.storytelling.sampling import TokenKinds

if TYPE_CHECKING:
    from transformers import Cache, PreTrainedTokenizerBase


class NumberedLines:
    """A story's tokens, the same in training and in generation."""

    def __init__(self, prompter: Prompter) -> None:
        self.prompter = prompter

    def opening(self, number: int) -> list[int]:
        before = "\n" if number else self.prompter.answer_prefix
        return self.prompter.encode(f"{before}{number + 1}.")

    def encode(self, sentence: str) -> list[int]:
        return self.prompter.encode(f" {sentence}")

    def decode(self, tokens: Sequence[int]) -> str:
        return self.prompter.tokenizer.decode(tokens, skip_special_tokens=True)

    def answer(self, sentences: Sequence[str]) -> list[int]:
        lines = (self.opening(n) + self.encode(text) for n, text in enumerate(sentences))
        return [*(token for line in lines for token in line), self.prompter.answer_end]


class ChatDecoder(NumberedLines):
    """A `StoryDecoder`. The numbers are given to the model, so it cannot skip a photo."""

    def __init__(self, prompter: Prompter, album: Tensors) -> None:
        super().__init__(prompter)
        self.network, self.device = prompter.network, prompter.network.device
        with torch.no_grad():
            read = read_prefix(self.network, album)
        self.cache: Cache = read.cache
        self.kinds = _token_kinds(prompter.tokenizer, read.logits.shape[-1], (*prompter.ends,))

    def logits(self, story: Tensor, unread: int, cache: "Cache") -> Tensor:
        tokens = story[:, -unread:]
        return self.network(input_ids=tokens, cache=cache, logits_to_keep=1).logits[:, -1]


@lru_cache(maxsize=2)
def _token_kinds(
    tokenizer: "PreTrainedTokenizerBase", size: int, ends: tuple[int, ...]
) -> TokenKinds:
    texts = tokenizer.decode([[token] for token in range(len(tokenizer))], skip_special_tokens=True)
    added = tokenizer.added_tokens_decoder
    # Such as <image> or <think>, which not every tokeniser marks as special.
    marks = {token for token in added if added[token].special or added[token].content[0] == "<"}
    # SentencePiece decodes a lone space to nothing.
    texts = ["" if token in marks else text or " " for token, text in enumerate(texts)]
    return TokenKinds.of(texts, size, ends)
