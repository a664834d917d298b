"""The training captions as words, and the vocabulary that comes from them."""

from collections.abc import Sequence

from tuwen.console import note
from tuwen.errors import require_counts
from tuwen.text.scripts import require_cuttable
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import END, START, Vocabulary

NOTABLE_UNKNOWN_SHARE = 0.1


class Corpus:
    def __init__(
        self,
        captions: Sequence[str],
        language: str,
        tokenizer: str = "auto",
        min_count: int = 5,
        max_words: int = 50,
        vocabulary: Vocabulary | None = None,
        grow_vocabulary: bool = False,
    ) -> None:
        require_counts(max_words=max_words)
        self.language, self.max_words = language, max_words
        self.tokenizer = Tokenizer.for_language(language, tokenizer)
        require_cuttable(captions, self.tokenizer.name, "text.tokenizer")
        self.sentences = self.tokenizer.split_all(captions)
        self.vocabulary = vocabulary or Vocabulary.from_sentences(self.sentences, min_count)
        if vocabulary and grow_vocabulary:
            self.vocabulary = Vocabulary.from_sentences(self.sentences, min_count, vocabulary.words)
            note(f"The vocabulary gains {len(self.vocabulary) - len(vocabulary):,} words.")

        known = [word in self.vocabulary.numbers for words in self.sentences for word in words]
        if (unknown_share := known.count(False) / max(1, len(known))) > NOTABLE_UNKNOWN_SHARE:
            is_fixed = vocabulary and not grow_vocabulary
            remedy = (
                "text.grow_vocabulary=true" if is_fixed else f"a text.min_count below {min_count}"
            )
            note(f"{unknown_share:.0%} of the training words are unknown; {remedy} adds some.")
        self.cut = sum(len(words) > max_words for words in self.sentences)
        if self.cut:
            note(f"{self.cut:,} training captions are cut to text.max_words={max_words}.")

    def encode(self, captions: Sequence[str]) -> list[list[int]]:
        """A caption that is cut gets no END, which would teach the model to stop mid-sentence."""
        return [
            [START, *self.vocabulary.encode(words[: self.max_words])]
            + [END] * (len(words) <= self.max_words)
            for words in self.tokenizer.split_all(captions)
        ]
