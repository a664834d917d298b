"""A captioner's habits, since a score can rise on stock phrases and broken endings."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

RARE_ENDING = 0.01  # of a word's uses in training


def caption_habits(
    captions: Sequence[Sequence[str]], training: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Both are lists of the model's own words. Shares are percentages of the captions."""
    uses = Counter(word for words in training for word in words)
    endings = Counter(word for words in training for word in words[-1:])
    seen = set(map(tuple, training))

    def breaks_off(words: Sequence[str]) -> bool:
        return not words or endings[words[-1]] < RARE_ENDING * uses[words[-1]]

    habits = {
        "length": fmean(map(len, captions)),
        "vocabulary": len({word for words in captions for word in words}),
        "different": 100 * len(set(map(tuple, captions))) / len(captions),
        "copied": 100 * fmean(tuple(words) in seen for words in captions),
        "odd_endings": 100 * fmean(map(breaks_off, captions)),
    }
    return {name: round(value, 2) for name, value in habits.items()}
