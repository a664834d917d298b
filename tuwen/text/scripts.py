"""Scripts that put no spaces between words, which most tokenisers therefore cannot cut."""

from collections.abc import Sequence

import regex

from tuwen.errors import require

SAMPLE, LONGEST_WORD = 2000, 12
_UNSEGMENTED = regex.compile(
    r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_HAN_RUN = regex.compile(r"\p{Han}{5}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_LETTER = regex.compile(r"\p{L}")
_GAP = regex.compile(r"\S\s+(?=\w)")  # before a word, not before a full stop


def is_japanese(texts: Sequence[str]) -> bool:
    return 2 * sum(bool(_KANA.search(text)) for text in texts) > len(texts)


def share_outside_ascii(texts: Sequence[str]) -> float:
    """The fraction of the letters that are not ASCII."""
    if (joined := "".join(texts)).isascii():
        return 0.0
    letters = _LETTER.findall(joined)
    return sum(not letter.isascii() for letter in letters) / max(1, len(letters))


def require_cuttable(texts: Sequence[str], tokenizer: str, setting: str) -> None:
    sample = texts[:: 1 + len(texts) // SAMPLE]
    uncut = [text for text in sample if 4 * len(_UNSEGMENTED.findall(text)) > len(text)]
    if tokenizer in ("space", "vist"):  # these suit text that is already segmented
        uncut += [text for text in sample if _HAN_RUN.search(text)]
        uncut = [text for text in uncut if len(text) > LONGEST_WORD * len(_GAP.findall(text))]
    require(
        tokenizer == "char" or 10 * len(uncut) <= len(sample),
        f"The {tokenizer} tokenizer cannot cut texts such as {uncut and uncut[0]!r:.60} into "
        f"words. Set {setting} to char (for Chinese also thulac or jieba), or put spaces between "
        "the words and set it to space.",
    )
