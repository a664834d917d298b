"""An album's occasion, such as "at a wedding", which captions of single photos seldom name."""

import re
from pathlib import Path

from tuwen.errors import require
from tuwen.storytelling.matching import MODELS, AlbumMatcher

PLACEHOLDER = "{occasion}"
# The stories of VIST's training and validation splits name each of them at least three times.
OCCASIONS = Path(__file__).with_name("occasions.txt").read_text(encoding="utf-8").splitlines()
LEAST_COSINE = 0.045  # as a mean over the photos; unrelated photos seldom reach it
_SENTENCE = re.compile(r"[^.!?。！？\n]*\{occasion\}[^.!?。！？\n]*[.!?。！？]*")


def find_occasion(matcher: AlbumMatcher) -> str | None:
    """By zero-shot classification of the whole album."""
    texts = [f"a photo taken {occasion}." for occasion in OCCASIONS]
    cosine, best = matcher.cosines(MODELS["en"], texts, cached=True).mean(1).max(0)
    return OCCASIONS[best] if cosine >= LEAST_COSINE else None


def with_occasion(prompt: str, occasion: str | None) -> str:
    """With no occasion, the sentence that would name it is left out."""
    if PLACEHOLDER not in prompt:
        return prompt
    rest = _SENTENCE.sub("", prompt).strip()
    require(
        rest,
        f"The sentence with {PLACEHOLDER} is left out when an album shows no occasion, so the "
        f'prompt needs another, as in "We took these photos {PLACEHOLDER}. Tell our story."',
    )
    return prompt.replace(PLACEHOLDER, occasion) if occasion else rest
