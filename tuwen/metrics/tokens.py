"""The tokenisers for scoring. Candidates and references always go through the same one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple
from unicodedata import normalize

import regex

from tuwen.errors import require, require_choice
from tuwen.metrics.java import JavaError, ptb_tokenize
from tuwen.storage.stages import cached_each
from tuwen.text import chinese
from tuwen.text.scripts import is_japanese, require_cuttable, share_outside_ascii
from tuwen.text.tokenizers import Tokenizer

SCORING_TOKENIZERS = ("english", "thulac", "jieba", "char", "space", "vist")
# Shares of non-ASCII letters: the most that English has, and the most that `vist` may drop.
MAX_NON_ASCII_IN_ENGLISH, MAX_DROPPED = 0.005, 0.1
_FOREIGN_LETTER = regex.compile(r"(?![\p{Latin}\p{Common}\p{Inherited}])[\p{L}\p{M}]")
_TYPOGRAPHY = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": " - ", "…": "..."}
)
_TREEBANK_TOKEN = regex.compile(
    r"\w+(?=n't\b)|n't\b|'(?:s|m|re|d|ll|ve)\b|\[\w+\]|\w+(?:(?:[-/]|(?<=\d)[.,:](?=\d))\w+)*|\.{3}|\S"
)


class Tokenized(NamedTuple):
    references: list[str]  # tokens with a space between them
    candidates: list[str]
    protocol: str
    conversions: Mapping[str, str]  # for the protocol


def choose_tokenizer(name: str, references: Sequence[str], for_english: str = "english") -> str:
    require_choice("The tokenizer", name, ["auto", *SCORING_TOKENIZERS])
    is_chinese = chinese.language_of(references) == "zh"
    require(
        not (is_chinese and name == "english"),
        "The references are Chinese, which the english tokenizer cannot cut into words. "
        "Choose jieba, thulac or char.",
    )
    chosen = name if name != "auto" else "thulac" if is_chinese else for_english
    setting = "--tokenizer (scoring.tokenizer in training)"
    require_cuttable(references, chosen, setting)
    if chosen == "vist" and (share := share_outside_ascii(references)) > MAX_NON_ASCII_IN_ENGLISH:
        if name == "auto":
            return "space"
        require(
            share <= MAX_DROPPED,
            f"The vist tokenizer drops all but ASCII, and so {share:.0%} of the references' "
            f"letters. Set {setting} to auto.",
        )
    return chosen


def tokenize(references: Sequence[str], candidates: Sequence[str], name: str) -> Tokenized:
    sides = {"references": references, "candidates": candidates}
    sides = {side: [normalize("NFC", text) for text in texts] for side, texts in sides.items()}
    conversions = {}
    if name == "vist" and _is_prose(candidates) and not _is_prose(references):
        sides["candidates"] = [*map(_as_vist_tokens, sides["candidates"])]
        how = f"{len(candidates)} from prose to VIST's lower-case tokens"
        conversions["converted_candidates"] = how
    if conversion := _converter(references, name):
        convert, how = conversion
        for side, texts in sides.items():
            sides[side] = [convert(text) for text in texts]
            if changed := sum(old != new for old, new in zip(texts, sides[side], strict=True)):
                earlier = conversions.get(key := f"converted_{side}")
                conversions[key] = ", then ".join(filter(None, [earlier, f"{changed} {how}"]))
    references, candidates = sides.values()
    protocol = _protocol(name)
    if name == "english":
        with suppress(JavaError):
            ptb = ptb_tokenize(references), ptb_tokenize(candidates)
            if _non_latin_letters(references) <= _non_latin_letters(ptb[0]):
                return Tokenized(*ptb, "english (PTB)", conversions)
            protocol = "english (regex: PTB would drop letters)"
    lines = [" ".join(words) for words in _split_words([*references, *candidates], name)]
    return Tokenized(lines[: len(references)], lines[len(references) :], protocol, conversions)


def _converter(references: Sequence[str], name: str) -> tuple[Callable[[str], str], str] | None:
    """The function that converts both sides to one script, and its description."""
    if name == "vist":
        return _ascii, "without their characters outside ASCII, as in VIST's code"
    if chinese.language_of(references) == "zh" and not is_japanese(references):
        how = f"from Traditional to Simplified Chinese, by OpenCC {version('opencc')}"
        return chinese.simplified, how
    return None


def _is_prose(texts: Sequence[str]) -> bool:
    return 2 * sum(text != text.lower() for text in texts) > len(texts)


def _as_vist_tokens(text: str) -> str:
    """As in the Penn Treebank, a word is split from its punctuation and from 's or n't."""
    return " ".join(_TREEBANK_TOKEN.findall(text.lower().translate(_TYPOGRAPHY)))


def _ascii(text: str) -> str:
    """Drop non-ASCII characters. A no-break space still separates two words."""
    return text if text.isascii() else " ".join(text.split()).encode("ascii", "ignore").decode()


def _protocol(name: str) -> str:
    """How a tokeniser that needs no Java is recorded."""
    return {
        "english": "english (no Java: regex, not PTB)",
        "thulac": f"thulac {version('thulac')} (seg_only, no punctuation)",
        "jieba": f"jieba {version('jieba')} (no punctuation)",
        "char": "char (no punctuation)",
        "space": "space",
        "vist": "vist (the text as it is; METEOR -t hter)",
    }[name]


def _split_words(texts: Sequence[str], name: str) -> list[list[str]]:
    if name in ("english", "space", "vist"):
        return Tokenizer(name.replace("vist", "space")).split_all(texts)
    sentences = _segment([_without_spaces(text) for text in texts], name)
    return [[token.lower() for token in each if chinese.is_word(token)] for each in sentences]


def _non_latin_letters(texts: Sequence[str]) -> set[str]:
    """Latin letters are left out, because PTB sometimes respells them."""
    return set(filter(_FOREIGN_LETTER.match, set("".join(texts).casefold())))


def _without_spaces(text: str) -> str:
    text = chinese.tidy(text)
    return text.replace(" ", "") if chinese.has_han(text) else text


def _segment(texts: Sequence[str], name: str) -> list[list[str]]:
    if name == "char":
        return [list(text) for text in texts]
    if name == "jieba":
        return [chinese.jieba_words(text) for text in texts]
    return cached_each("segmentation", ["scoring", version("thulac")], texts, chinese.thulac_words)
