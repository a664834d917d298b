"""Which of several sampled sentences a story keeps. See docs/narrator.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from tuwen.storytelling.matching import MODELS, AlbumMatcher
from tuwen.storytelling.sampling import Sentence
from tuwen.text.chinese import has_han
from tuwen.text.scripts import share_outside_ascii

# The weights of the terms of a sentence's score, beside its mean log-probability.
PHOTO_FIT, DESCRIPTION_FIT, REPETITION, COPYING, EXTRA_WORD = 25, 0.3, 2, 2, 0.04
FREE_WORDS, SHARED_WORDS = 10, 3
_WORD = regex.compile(r"\p{Han}|[[\p{L}\p{M}\p{N}']--\p{Han}]+", regex.V1)
_FUNCTION_WORD = regex.compile(
    "about|after|also|been|being|from|have|into|that|their|them|then|there|these|they|this|very|"
    "were|what|when|where|which|while|with|[的了在是我们他她一个和着有]"
)


@dataclass
class SentenceRanker:
    """For one album. Without its photos, a sentence's fit is to their descriptions."""

    matcher: AlbumMatcher
    descriptions: Sequence[str]
    model_name: str | None = None  # of the image-text model, once one has ranked a sentence

    def __call__(self, story: Sequence[str], candidates: Sequence[Sentence]) -> Sentence:
        whole = [sentence for sentence in candidates if not sentence.is_cut] or candidates
        distinct = [*{sentence.text: sentence for sentence in whole}.values()]
        if len(distinct) == 1:
            return distinct[0]
        description = self.descriptions[len(story)] if self.descriptions else ""
        texts = [sentence.text for sentence in distinct]
        fits = (
            self._fit_to_photo(texts, len(story))
            if self.matcher.photos
            else [DESCRIPTION_FIT * fit_to_description(text, description) for text in texts]
        )
        scores = [
            sentence.log_prob
            + fit
            - REPETITION * repetition(sentence.text, story)
            - COPYING * copying(sentence.text, description)
            - EXTRA_WORD * max(0, _length(sentence.text) - FREE_WORDS)
            for sentence, fit in zip(distinct, fits, strict=True)
        ]
        return distinct[scores.index(max(scores))]

    def _fit_to_photo(self, texts: Sequence[str], number: int) -> list[float]:
        """A sentence that suits the whole album as well as its own photo earns half."""
        self.model_name = self.model_name or MODELS["en" if _is_english(texts) else "other"]
        cosines = self.matcher.cosines(self.model_name, texts)
        return (PHOTO_FIT * (cosines[:, number] - cosines.mean(1) / 2)).tolist()


def repetition(sentence: str, story: Sequence[str]) -> float:
    """The share of its content words that were used before, plus a half for the same opening."""
    stems, used = _stems(sentence), {stem for text in story for stem in _stems(text)}
    repeated = sum(stem in used or stem in stems[:n] for n, stem in enumerate(stems))
    has_same_opening = any(_words(text)[:2] == _words(sentence)[:2] for text in story)
    return repeated / max(1, len(stems)) + has_same_opening / 2


def copying(sentence: str, description: str) -> float:
    """The share of its trigrams that the description has too."""
    own = _trigrams(sentence)
    return len(own & _trigrams(description)) / max(1, len(own))


def fit_to_description(sentence: str, description: str) -> float:
    return min(1, len({*_stems(sentence)} & {*_stems(description)}) / SHARED_WORDS)


def _is_english(texts: Sequence[str]) -> bool:
    """A café or a fiancée leaves it so."""
    return share_outside_ascii(texts) < 0.03


def _words(text: str) -> list[str]:
    """Each Chinese character counts as one."""
    return _WORD.findall(text.lower())


def _length(text: str) -> float:
    """In words, of which a Chinese one has about two characters."""
    return sum(0.5 if has_han(word) else 1 for word in _words(text))


def _stems(text: str) -> list[str]:
    """Rough ones, of the content words: most short English words are function words."""
    words = (word for word in _words(text) if not _FUNCTION_WORD.fullmatch(word))
    return [word.removesuffix("s")[:5] for word in words if len(word) > 3 or not word.isascii()]


def _trigrams(text: str) -> set[tuple[str, ...]]:
    words = _words(text)
    return {tuple(words[n : n + 3]) for n in range(len(words) - 2)}
