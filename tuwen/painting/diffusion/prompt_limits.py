"""How much of a prompt each of a pipeline's text encoders reads.

No setting holds that in every family, and some put an instruction before the prompt. So the
pipeline is started once, and its tokenisers are watched.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from tuwen.painting.diffusion.model_index import call_parameters, quiet_diffusers

PROBE = "zebra"


class PromptLimit(NamedTuple):
    tokenizer: Any
    tokens: int | None  # of the prompt itself

    def unread(self, prompt: str) -> list[str]:
        """The words past the limit, from the one that it falls in."""
        if self.tokens is None or len(tokens := _tokens(self.tokenizer, prompt)) <= self.tokens:
            return []
        if not self.tokenizer.is_fast:  # which cannot say where a token came from
            return self.tokenizer.decode(tokens[self.tokens :]).split()
        found = self.tokenizer(prompt, add_special_tokens=False, return_offsets_mapping=True)
        start = found["offset_mapping"][self.tokens][0]
        while start and all(c.isascii() and c.isalnum() for c in prompt[start - 1 : start + 1]):
            start -= 1
        return prompt[start:].split()

    def knows(self, word: str) -> bool:
        return self.tokenizer.unk_token_id not in _tokens(self.tokenizer, word)


class _DenoisingBegan(Exception):
    pass


def find_limits(pipeline: Any, draw: Callable[[str], object]) -> list[PromptLimit]:
    """`draw` is stopped before its first step, when it has checked its settings too."""
    parts = [getattr(part, "tokenizer", part) for part in pipeline.components.values()]
    tokenizers = list({id(p): p for p in parts if hasattr(p, "unk_token_id")}.values())
    with ExitStack() as watching, suppress(_DenoisingBegan):
        rooms = [watching.enter_context(_watched(tokenizer)) for tokenizer in tokenizers]
        for part in parts:
            if isinstance(part, quiet_diffusers().ModelMixin):
                watching.enter_context(part.register_forward_pre_hook(_stop))
        draw(PROBE)
    # Some families cut the embeddings to this length, and not the tokens.
    most = call_parameters(type(pipeline)).get("max_sequence_length")
    return [
        PromptLimit(tokenizer, min(filter(None, [*room, most]), default=None))
        for tokenizer, room in zip(tokenizers, rooms, strict=True)
    ]


def _stop(*_: object) -> None:
    raise _DenoisingBegan


@contextmanager
def _watched(tokenizer: Any) -> Iterator[list[int]]:
    """For each call that would cut the probe, the number of tokens that it leaves a prompt."""
    kind, rooms = type(tokenizer), []

    def call(self: Any, text: Any = None, *arguments: Any, **options: Any) -> Any:
        for each in [text] if isinstance(text, str) else text or ():
            before, has_probe, _ = str(each).partition(PROBE)
            if has_probe and options.get("truncation"):
                limit = options.get("max_length") or self.model_max_length
                added = options.get("add_special_tokens", True) * self.num_special_tokens_to_add()
                rooms.append(limit - added - len(_tokens(self, before.rstrip(" "))))
        return kind.__call__(self, text, *arguments, **options)

    tokenizer.__class__ = type(kind.__name__, (kind,), {"__call__": call})
    try:
        yield rooms
    finally:
        tokenizer.__class__ = kind


def _tokens(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
