"""How varied a set of stories is: the story paper's 3.3, and repetition within a story."""

from collections.abc import Sequence
from statistics import fmean

DIVERSITY_TITLES = {
    **{f"distinct{n}": f"Distinct-{n}" for n in range(1, 5)},
    "ttr": "Type-token ratio",
    "words": "Words",
    "different_words": "Different words",
    "repetition": "Repetition",
}


def diversity(stories: Sequence[Sequence[str]]) -> tuple[dict[str, float], dict[str, str]]:
    """The figures, and the reason for each that is absent. `stories` are lists of tokens."""
    values = {}
    for n in range(1, 5):
        if every := [ngram for story in stories for ngram in _ngrams(story, n)]:
            values[f"distinct{n}"] = 100 * _distinct_ratio(every)
    if non_empty := [story for story in stories if story]:
        values["ttr"] = 100 * fmean(map(_distinct_ratio, non_empty))
    values["words"] = fmean(map(len, stories))
    values["different_words"] = fmean(len(set(story)) for story in stories)
    if trigrams := [found for story in stories if (found := _ngrams(story, 3))]:
        values["repetition"] = 100 * (1 - fmean(map(_distinct_ratio, trigrams)))
    absent = {key: "no story is long enough" for key in DIVERSITY_TITLES if key not in values}
    return {key: round(value, 4) for key, value in values.items()}, absent


def _ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def _distinct_ratio(items: Sequence[object]) -> float:
    return len(set(items)) / len(items)
