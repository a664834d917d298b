"""Words and their token ids."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tuwen.errors import require, require_counts

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<start>", "<end>", "<unk>")


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.tokens = [*SPECIAL_TOKENS, *words]
        self.numbers = {word: number for number, word in enumerate(words, len(SPECIAL_TOKENS))}

    @classmethod
    def from_sentences(
        cls, sentences: Iterable[Sequence[str]], min_count: int, known: Sequence[str] = ()
    ) -> "Vocabulary":
        """The `known` words keep their numbers."""
        require_counts(min_count=min_count)
        counts = Counter(word for sentence in sentences for word in sentence)
        words = [w for w, count in counts.items() if count >= min_count and w not in SPECIAL_TOKENS]
        require(
            words or known,
            f"No word occurs {min_count} times in the training captions. Lower text.min_count.",
        )
        new = sorted(set(words) - set(known), key=lambda word: (-counts[word], word))
        return cls([*known, *new])

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self.numbers.get(word, UNKNOWN) for word in words]

    def decode(self, numbers: Iterable[int]) -> list[str]:
        return [self.tokens[number] for number in numbers]
