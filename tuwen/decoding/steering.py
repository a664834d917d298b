"""Words that a caption must begin with, hold or avoid."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import torch
from torch import Tensor

from tuwen.errors import UserError, require, suggestion
from tuwen.text.chinese import has_han
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import END, PAD, SPECIAL_TOKENS, Vocabulary

Phrase = Sequence[int]


@dataclass(frozen=True)
class Steering:
    beginning: Phrase = ()
    included: Sequence[Phrase] = ()
    # Exclusion goes by text, since Chinese can be cut into words in many ways.
    texts: Sequence[str] = ()  # of each token
    excluded: Sequence[tuple[str, list[int]]] = ()  # an ending, and the tokens that may not follow

    @classmethod
    def from_text(
        cls,
        beginning: str,
        included: Sequence[str],
        excluded: Sequence[str],
        vocabulary: Vocabulary,
        tokenizer: Tokenizer,
    ) -> Self:
        def words_of(text: str) -> list[str]:
            words = [text] if text in vocabulary.numbers else tokenizer.split(text)
            require(words, f"{text!r} holds no word to steer a caption with.")
            return words

        def as_text(words: Sequence[str]) -> str:
            return "".join(word if has_han(word) else f" {word} " for word in words)

        wanted = [words_of(text) for text in [*included, *filter(None, [beginning])]]
        banned = [as_text(words_of(text)) for text in excluded]
        require(
            not any(text in as_text(words) for text in banned for words in wanted),
            "must_exclude forbids what begin_with or must_include asks for.",
        )
        phrases = [_encode_phrase(words, vocabulary) for words in wanted]
        texts = [as_text([token]) for token in vocabulary.tokens] if banned else []
        rules = [rule for text in banned for rule in _ways_to_complete(text, texts)]
        first = phrases.pop() if beginning else ()
        return cls(first, list(dict.fromkeys(phrases)), texts, rules)

    @property
    def needed(self) -> int:
        return sum(map(len, self.included))

    def without_repeated(self, words: Tensor) -> Tensor:
        """PAD in place of each word that an included phrase must repeat, so no ban stops it."""
        asked = Counter(chain(self.beginning, *self.included))
        repeated = words.new_tensor([word for word in chain(*self.included) if asked[word] > 1])
        return words.masked_fill(torch.isin(words, repeated), PAD)

    def forbid(self, log_probs: Tensor, words: Tensor) -> None:
        """Mask the forbidden next words in place. `words` is [rows, length so far]."""
        if self.excluded:
            so_far = ["".join(self.texts[word] for word in row) for row in words.tolist()]
            for ending, tokens in self.excluded:
                rows = words.new_tensor([n for n, t in enumerate(so_far) if t.endswith(ending)])
                log_probs[rows[:, None], tokens] = -torch.inf
        if (length := words.shape[1]) < len(self.beginning):
            log_probs[:, : self.beginning[length]] = -torch.inf
            log_probs[:, self.beginning[length] + 1 :] = -torch.inf

    def missing_after(self, words: Tensor, vocabulary_size: int) -> Tensor:
        """How many more words the included phrases need after each next one: [rows, vocabulary]."""
        missing = words.new_full((len(words), vocabulary_size), self.needed)
        in_progress = torch.zeros_like(missing)  # only one phrase can be in progress
        for phrase in self.included:
            is_met = _contains(words, phrase)
            missing[is_met] -= len(phrase)
            missing[~is_met & _ends_with(words, phrase[:-1]), phrase[-1]] -= len(phrase)
            for length, word in enumerate(phrase[:-1], start=1):
                rows = ~is_met & _ends_with(words, phrase[: length - 1])
                rows &= ~_ends_with(words, phrase[:-1]) | (word != phrase[-1])  # not its end
                in_progress[rows, word] = in_progress[rows, word].clamp(min=length)
        return missing - in_progress


def forbid_unfinishable(log_probs: Tensor, missing: Tensor, room: int) -> None:
    """In place, mask the words that leave no room for the missing ones, and an early END."""
    too_late = missing > room
    too_late[:, END] = missing[:, END] > 0
    log_probs.masked_fill_(too_late, -torch.inf)


def _encode_phrase(words: Sequence[str], vocabulary: Vocabulary) -> Phrase:
    """A Chinese phrase with unknown words is segmented again, into the fewest known words."""
    unknown = [word for word in words if word not in vocabulary.numbers]
    if unknown and has_han(text := "".join(words)):
        segmentations: dict[int, list[str]] = {0: []}  # of each prefix
        for end in range(1, len(text) + 1):
            ways = [[*head, text[n:end]] for n, head in segmentations.items()]
            if known := [way for way in ways if way[-1] in vocabulary.numbers]:
                segmentations[end] = min(known, key=len)
        if len(text) in segmentations:
            words, unknown = segmentations[len(text)], []
    if unknown:
        hint = suggestion(unknown[0], vocabulary.words)
        raise UserError(f"The model cannot write {unknown[0]!r}: it never learnt it.{hint}")
    return tuple(vocabulary.encode(words))


def _ways_to_complete(banned: str, texts: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    words = list(enumerate(texts))[len(SPECIAL_TOKENS) :]
    for cut in range(len(banned)):
        rest = banned[cut:]
        if tokens := [n for n, text in words if (text.startswith(rest) if cut else rest in text)]:
            yield banned[:cut], tokens


def _ends_with(words: Tensor, phrase: Phrase) -> Tensor:
    if len(phrase) > words.shape[1]:
        return words.new_zeros(len(words), dtype=torch.bool)
    return (words[:, words.shape[1] - len(phrase) :] == words.new_tensor(phrase)).all(1)


def _contains(words: Tensor, phrase: Phrase) -> Tensor:
    if len(phrase) > words.shape[1]:
        return words.new_zeros(len(words), dtype=torch.bool)
    return (words.unfold(1, len(phrase), 1) == words.new_tensor(phrase)).all(2).any(1)
