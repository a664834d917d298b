"""The scoring tokenisers. One treats both sides alike, whatever a model was trained with."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from tuwen.errors import require, require_choice
from tuwen.metrics.java import JavaError, ptb_tokenize
from tuwen.storage.stages import cached_each
from tuwen.text import chinese
from tuwen.text.tokenizers import Tokenizer

SCORING_TOKENIZERS = ("english", "thulac", "jieba", "char", "space")


class Tokenized(NamedTuple):
    references: list[str]  # tokens with a space between them
    candidates: list[str]
    protocol: str


def choose_tokenizer(name: str, references: Sequence[str]) -> str:
    require_choice("The tokenizer", name, ["auto", *SCORING_TOKENIZERS])
    is_chinese = chinese.language_of(references) == "zh"
    require(
        not (is_chinese and name == "english"),
        "The references are Chinese, which the english tokenizer cannot cut into words. "
        "Choose jieba, thulac or char.",
    )
    return name if name != "auto" else "thulac" if is_chinese else "english"


def tokenize(references: Sequence[str], candidates: Sequence[str], name: str) -> Tokenized:
    if name == "english":
        try:
            return Tokenized(ptb_tokenize(references), ptb_tokenize(candidates), "english (PTB)")
        except JavaError:
            return _each(references, candidates, "english", "english (no Java: regex, not PTB)")
    protocols = {
        "thulac": f"thulac {version('thulac')} (seg_only, no punctuation)",
        "jieba": f"jieba {version('jieba')} (no punctuation)",
        "char": "char (no punctuation)",
        "space": "space",
    }
    return _each(references, candidates, name, protocols[name])


def _each(
    references: Sequence[str], candidates: Sequence[str], name: str, protocol: str
) -> Tokenized:
    texts = [*references, *candidates]
    if name in ("english", "space"):
        sentences = Tokenizer(name).split_all(texts)
    else:
        sentences = [
            [token.lower() for token in tokens if chinese.is_word(token)]
            for tokens in _segment([_unspaced(text) for text in texts], name)
        ]
    lines = [" ".join(tokens) for tokens in sentences]
    return Tokenized(lines[: len(references)], lines[len(references) :], protocol)


def _unspaced(text: str) -> str:
    text = chinese.tidy(text)
    return text.replace(" ", "") if chinese.has_han(text) else text


def _segment(texts: Sequence[str], name: str) -> list[list[str]]:
    if name == "char":
        return [list(text) for text in texts]
    if name == "jieba":
        return [chinese.jieba_words(text) for text in texts]
    return cached_each("segmentation", ["scoring", version("thulac")], texts, chinese.thulac_words)
