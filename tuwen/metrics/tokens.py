"""The scoring tokenisers. One treats both sides alike, whatever a model was trained with."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from types import MappingProxyType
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
# The share of letters outside ASCII: that English may have, and that `vist` may be told to drop.
OF_ENGLISH, MOST_TO_DROP = 0.005, 0.1
_FOREIGN_LETTER = regex.compile(r"(?![\p{Latin}\p{Common}\p{Inherited}])[\p{L}\p{M}]")


class Tokenized(NamedTuple):
    references: list[str]  # tokens with a space between them
    candidates: list[str]
    protocol: str
    conversions: Mapping[str, str] = MappingProxyType({})  # for the protocol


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
    if chosen == "vist" and (share := share_outside_ascii(references)) > OF_ENGLISH:
        if name == "auto":
            return "space"
        require(
            share <= MOST_TO_DROP,
            f"The vist tokenizer drops all but ASCII, and so {share:.0%} of the references' "
            f"letters. Set {setting} to auto.",
        )
    return chosen


def tokenize(references: Sequence[str], candidates: Sequence[str], name: str) -> Tokenized:
    sides = {"references": references, "candidates": candidates}
    sides = {side: [normalize("NFC", text) for text in texts] for side, texts in sides.items()}
    conversions = {}
    if conversion := _conversion(references, name):
        convert, how = conversion
        for side, texts in sides.items():
            sides[side] = [convert(text) for text in texts]
            if changed := sum(old != new for old, new in zip(texts, sides[side], strict=True)):
                conversions[f"converted_{side}"] = f"{changed} {how}"
    return _cut(sides["references"], sides["candidates"], name)._replace(conversions=conversions)


def _conversion(references: Sequence[str], name: str) -> tuple[Callable[[str], str], str] | None:
    """What puts both sides in one script, and its description."""
    if name == "vist":
        return _ascii, "without their characters outside ASCII, as in VIST's code"
    if chinese.language_of(references) == "zh" and not is_japanese(references):
        how = f"from Traditional to Simplified Chinese, by OpenCC {version('opencc')}"
        return chinese.simplified, how
    return None


def _ascii(text: str) -> str:
    """A no-break space still parts two words."""
    return text if text.isascii() else " ".join(text.split()).encode("ascii", "ignore").decode()


def _cut(references: Sequence[str], candidates: Sequence[str], name: str) -> Tokenized:
    if name == "english":
        try:
            cut = Tokenized(ptb_tokenize(references), ptb_tokenize(candidates), "english (PTB)")
        except JavaError:
            return _each(references, candidates, "english", "english (no Java: regex, not PTB)")
        if _letters(references) <= _letters(cut.references):
            return cut
        return _each(references, candidates, "english", "english (regex: PTB would drop letters)")
    protocols = {
        "thulac": f"thulac {version('thulac')} (seg_only, no punctuation)",
        "jieba": f"jieba {version('jieba')} (no punctuation)",
        "char": "char (no punctuation)",
        "space": "space",
        "vist": "vist (the text as it is; METEOR -t hter)",
    }
    return _each(references, candidates, name, protocols[name])


def _each(
    references: Sequence[str], candidates: Sequence[str], name: str, protocol: str
) -> Tokenized:
    texts = [*references, *candidates]
    if name in ("english", "space", "vist"):
        sentences = Tokenizer(name.replace("vist", "space")).split_all(texts)
    else:
        sentences = [
            [token.lower() for token in tokens if chinese.is_word(token)]
            for tokens in _segment([_unspaced(text) for text in texts], name)
        ]
    lines = [" ".join(tokens) for tokens in sentences]
    return Tokenized(lines[: len(references)], lines[len(references) :], protocol)


def _letters(texts: Sequence[str]) -> set[str]:
    """Of scripts other than Latin, whose letters PTB respells now and then."""
    return set(filter(_FOREIGN_LETTER.match, set("".join(texts).casefold())))


def _unspaced(text: str) -> str:
    text = chinese.tidy(text)
    return text.replace(" ", "") if chinese.has_han(text) else text


def _segment(texts: Sequence[str], name: str) -> list[list[str]]:
    if name == "char":
        return [list(text) for text in texts]
    if name == "jieba":
        return [chinese.jieba_words(text) for text in texts]
    return cached_each("segmentation", ["scoring", version("thulac")], texts, chinese.thulac_words)
