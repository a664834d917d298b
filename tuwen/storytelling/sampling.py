"""A story, sentence by sentence: several samples of each, of which one is kept."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple, Protocol

import torch
from torch import Tensor

from tuwen.decoding.constraints import draw_words, require_finite, sampling_distribution
from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.storage.hub import quiet_transformers

if TYPE_CHECKING:
    from transformers import Cache


class Sentence(NamedTuple):
    text: str
    log_prob: float  # the mean over its tokens
    is_cut: bool


class TokenKinds(NamedTuple):
    """Masks over the vocabulary."""

    ends: Tensor  # these end a sentence
    blank: Tensor  # these alone make no sentence
    forbidden: Tensor

    @classmethod
    def of(cls, texts: Sequence[str], size: int, ends: Sequence[int]) -> "TokenKinds":
        """`texts` has the text of each token, which is empty for a special one."""
        texts = [*texts, *[""] * size][:size]
        is_end = torch.tensor(["\n" in text for text in texts])
        is_end[list(ends)] = True
        is_empty = torch.tensor([not text for text in texts])
        return cls(is_end, torch.tensor([not text.strip() for text in texts]), is_empty & ~is_end)


class StoryDecoder(Protocol):
    """A language model that has read an album."""

    cache: "Cache"  # of one row: the album, and the part of the story that `logits` has read
    kinds: TokenKinds
    device: torch.device

    def logits(self, story: Tensor, unread: int, cache: "Cache") -> Tensor:
        """[rows, vocabulary], after adding the last `unread` tokens of each row to the cache."""

    def opening(self, number: int) -> list[int]:
        """The tokens before this sentence, counted from 0."""

    def encode(self, sentence: str) -> list[int]: ...

    def decode(self, tokens: Sequence[int]) -> str: ...


# From the sentences so far and the candidates for the next, the one to keep.
Choice = Callable[[Sequence[str], Sequence[Sentence]], Sentence]


def validate_story_search(search: Search) -> None:
    require(search.n_best == 1, "A story has no n_best. For others, sample with another seed.")
    require(
        not (search.is_steered or search.consensus or search.groups > 1),
        "groups, consensus, begin_with, must_include and must_exclude are for captions.",
    )


@torch.no_grad()
def sample_story(
    decoder: StoryDecoder, photos: int, search: Search, seed: int, choose: Choice
) -> list[Sentence]:
    """The album and the sentences that were kept are read once, for all the samples after them."""
    generator = torch.Generator(decoder.device).manual_seed(seed)
    kept, tokens, read = list[Sentence](), list[int](), 0
    for number in range(photos):
        tokens += decoder.opening(number)
        story = torch.tensor([tokens], device=decoder.device)
        logits, read = decoder.logits(story, len(tokens) - read, decoder.cache), len(tokens)
        candidates = _sample_sentences(decoder, story, logits, search, generator)
        kept.append(choose([sentence.text for sentence in kept], candidates))
        tokens += decoder.encode(kept[-1].text)[: search.max_length]
    return kept


def _sample_sentences(
    decoder: StoryDecoder, story: Tensor, logits: Tensor, search: Search, generator: torch.Generator
) -> list[Sentence]:
    """A row leaves the batch when its sentence ends."""
    ends, blank, forbidden = (mask.to(story.device) for mask in decoder.kinds)
    cache, start, found = deepcopy(decoder.cache), story.shape[1], list[Sentence]()
    rows = story.new_zeros(
        search.best_of
    )  # each sample's row in the cache: at first, the shared one
    story, logits, totals = story[rows], logits[rows].float(), rows.float()
    while True:
        is_blank = blank[story[:, start:]].all(1, keepdim=True)
        scores = logits.masked_fill(forbidden | (ends & is_blank), -torch.inf)
        tokens = _next_tokens(story, scores, search, generator)
        totals = totals + logits.log_softmax(1).gather(1, tokens[:, None])[:, 0]
        length, has_ended = story.shape[1] - start, ends[tokens]
        story = torch.cat([story, tokens[:, None]], 1)
        is_done = has_ended | (length == search.max_length)
        for row in is_done.nonzero()[:, 0].tolist():
            is_cut = not has_ended[row]
            line = decoder.decode(story[row, start : -1 if is_cut else None].tolist())
            text = " ".join(line.partition("\n")[0].split())
            found.append(Sentence(text, totals[row].item() / (length + 1), is_cut))
        if is_done.all():
            return found
        if not length or is_done.any():  # the first step copies the shared row for each sample
            cache.reorder_cache(rows[~is_done])
            story, totals = story[~is_done], totals[~is_done]
            rows = torch.arange(len(story), device=story.device)
        logits = decoder.logits(story, 1, cache).float()


def _next_tokens(
    story: Tensor, scores: Tensor, search: Search, generator: torch.Generator
) -> Tensor:
    transformers = quiet_transformers()
    require_finite(scores)
    if (penalty := float(search.repetition_penalty)) != 1:
        scores = transformers.RepetitionPenaltyLogitsProcessor(penalty)(story, scores)
    if search.no_repeat_ngram:
        banned = transformers.NoRepeatNGramLogitsProcessor(search.no_repeat_ngram)(story, scores)
        scores = banned.where(banned.amax(1, keepdim=True).isfinite(), scores)
    if not search.sample:
        return scores.argmax(1)
    probs = sampling_distribution(scores, search.temperature, search.top_k, search.top_p)
    return draw_words(probs, [generator])
