"""BART as a `StoryDecoder`, for a search that chooses each sentence among several."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from torch import Tensor

from tuwen.storage.hub import quiet_transformers
from tuwen.storytelling.generation import PREFIX
from tuwen.storytelling.networks.bart import SPECIAL_TOKENS, StoryTokens
from tuwen.storytelling.networks.own_photo import mask_by_token
from tuwen.storytelling.sampling import TokenKinds

if TYPE_CHECKING:
    from transformers import BartForConditionalGeneration, Cache


class BartDecoder:
    """For one album, which the encoder has read into `memory`."""

    def __init__(
        self,
        bart: "BartForConditionalGeneration",
        tokens: StoryTokens,
        memory: Tensor,
        is_real: Tensor,
    ) -> None:
        transformers = quiet_transformers()
        self.bart, self.tokens, self.memory, self.is_real = bart, tokens, memory, is_real
        self.device, self.kinds = memory.device, _token_kinds(tokens, bart.config.vocab_size)
        caches = transformers.DynamicCache(), transformers.DynamicCache()
        self.cache: Cache = transformers.EncoderDecoderCache(*caches)

    def logits(self, story: Tensor, unread: int, cache: "Cache") -> Tensor:
        mask = self.is_real.expand(len(story), *self.is_real.shape[1:])
        if mask.ndim == 3:  # a mask for each sentence
            mask = mask_by_token(mask, story, self.tokens.separator)[:, :, -unread:]
        return self.bart(
            encoder_outputs=(self.memory.expand(len(story), -1, -1),),
            attention_mask=mask,
            decoder_input_ids=story[:, -unread:],
            cache=cache,
            use_cache=True,
        ).logits[:, -1]

    def opening(self, number: int) -> list[int]:
        return [self.tokens.separator] if number else [*PREFIX]

    def encode(self, sentence: str) -> list[int]:
        return self.tokens.encode(f" {sentence}")

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokens.tokenizer.decode(tokens)


@lru_cache(maxsize=2)
def _token_kinds(tokens: StoryTokens, size: int) -> TokenKinds:
    texts = tokens.tokenizer.decode_batch([[token] for token in range(size)])
    texts[: len(SPECIAL_TOKENS)] = [""] * len(SPECIAL_TOKENS)
    return TokenKinds.of(texts, size, [tokens.separator])
