"""Words that a caption must begin with, hold or avoid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from tuwen.errors import UserError, require, suggestion
from tuwen.text.chinese import has_han
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import END, UNKNOWN, Vocabulary

Phrase = Sequence[int]


@dataclass(frozen=True)
class Steering:
    beginning: Phrase = ()
    included: Sequence[Phrase] = ()
    excluded: Sequence[Phrase] = ()

    def __post_init__(self) -> None:
        for wanted in (self.beginning, *self.included):
            words = torch.tensor([wanted])
            require(
                not any(_holds(words, phrase) for phrase in self.excluded),
                "must_exclude forbids what begin_with or must_include asks for.",
            )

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

        def spell(text: str) -> Phrase:
            for word in (words := words_of(text)):
                if word not in vocabulary.numbers:
                    hint = suggestion(word, vocabulary.words)
                    raise UserError(f"The model cannot write {word!r}: it never learnt it.{hint}")
            return tuple(vocabulary.encode(words))

        forms = [words_of(text) for text in excluded]
        for text in filter(has_han, excluded):  # 狗 is also in 小狗, and that may be cut in two
            forms += [list(text), *([word] for word in vocabulary.words if text in word)]
        return cls(
            spell(beginning) if beginning else (),
            list(dict.fromkeys(map(spell, included))),
            [phrase for phrase in map(vocabulary.encode, forms) if UNKNOWN not in phrase],
        )

    @property
    def needed(self) -> int:
        return sum(map(len, self.included))

    def forbid(self, log_probs: Tensor, words: Tensor) -> None:
        """In place. `words` is [rows, length so far]."""
        for *start, last in self.excluded:
            log_probs[_ends_with(words, start), last] = -torch.inf
        if (length := words.shape[1]) < len(self.beginning):
            log_probs[:, : self.beginning[length]] = -torch.inf
            log_probs[:, self.beginning[length] + 1 :] = -torch.inf

    def missing_after(self, words: Tensor, vocabulary_size: int) -> Tensor:
        """How many more words the included phrases need after each next one: [rows, vocabulary]."""
        missing = words.new_full((len(words), vocabulary_size), self.needed)
        begun = torch.zeros_like(missing)  # only one phrase can be in the writing
        for phrase in self.included:
            is_met = _holds(words, phrase)
            missing[is_met] -= len(phrase)
            missing[~is_met & _ends_with(words, phrase[:-1]), phrase[-1]] -= len(phrase)
            for length, word in enumerate(phrase[:-1], start=1):
                rows = ~is_met & _ends_with(words, phrase[: length - 1])
                rows &= ~_ends_with(words, phrase[:-1]) | (word != phrase[-1])  # or it is whole
                begun[rows, word] = begun[rows, word].clamp(min=length)
        return missing - begun


def forbid_unfinishable(log_probs: Tensor, missing: Tensor, room: int) -> None:
    """In place: a word after which more are missing than fit, and an END while any is."""
    is_late = missing > room
    is_late[:, END] = missing[:, END] > 0
    log_probs.masked_fill_(is_late, -torch.inf)


def _ends_with(words: Tensor, phrase: Phrase) -> Tensor:
    if len(phrase) > words.shape[1]:
        return words.new_zeros(len(words), dtype=torch.bool)
    return (words[:, words.shape[1] - len(phrase) :] == words.new_tensor(phrase)).all(1)


def _holds(words: Tensor, phrase: Phrase) -> Tensor:
    if len(phrase) > words.shape[1]:
        return words.new_zeros(len(words), dtype=torch.bool)
    return (words.unfold(1, len(phrase), 1) == words.new_tensor(phrase)).all(2).any(1)
