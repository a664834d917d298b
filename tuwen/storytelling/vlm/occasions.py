"""An album's occasion, such as "at a wedding", which captions of single photos seldom name."""

import re
from difflib import get_close_matches
from pathlib import Path

from tuwen.errors import require
from tuwen.storytelling.matching import MODELS, AlbumMatcher

PLACEHOLDER = "{occasion}"
# The stories of VIST's training and validation splits name each of them at least three times.
OCCASIONS = Path(__file__).with_name("occasions.txt").read_text(encoding="utf-8").splitlines()
LEAST_COSINE = 0.045  # as a mean over the photos; unrelated photos seldom reach it
_BRACKETED = re.compile(r"\[([^][]*\{occasion\}[^][]*)\]( ?)")


def find_occasion(matcher: AlbumMatcher) -> str | None:
    """By zero-shot classification of the whole album."""
    texts = [f"a photo taken {occasion}." for occasion in OCCASIONS]
    cosine, best = matcher.cosines(MODELS["en"], texts, cached=True).mean(1).max(0)
    return OCCASIONS[best] if cosine >= LEAST_COSINE else None


def with_occasion(prompt: str, occasion: str | None) -> str:
    """With no occasion, the placeholder is left out, and so is any text in brackets around it."""
    if occasion:
        return _BRACKETED.sub(r"\1\2", prompt).replace(PLACEHOLDER, occasion)
    return _BRACKETED.sub("", prompt).replace(f" {PLACEHOLDER}", "").replace(PLACEHOLDER, "")


def validate_placeholders(prompt: str) -> None:
    for found in re.findall(r"\{[^{}]*\}", prompt):
        is_typo = found != PLACEHOLDER and get_close_matches(found.lower(), [PLACEHOLDER], 1, 0.8)
        require(not is_typo, f"The prompt has {found}. Write it as {PLACEHOLDER}.")
