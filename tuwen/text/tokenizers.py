"""How a model splits captions into words, and joins generated words into a caption."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from unicodedata import normalize

import regex

from tuwen.errors import require, require_choice
from tuwen.storage.stages import cached_each
from tuwen.text import chinese

_SEGMENTERS: dict[str, chinese.Segmenter] = {
    "thulac": chinese.thulac_words,
    "jieba": chinese.jieba_words,
    "char": list,
}
_RUN = r"[\p{L}\p{M}\p{N}_]+"  # many scripts write their vowels as marks
_ENGLISH_WORD = regex.compile(rf"'s\b|{_RUN}(?:(?:-|(?<=\d)[.,:](?=\d)|'(?!s\b)){_RUN})*")


@dataclass(frozen=True)
class Tokenizer:
    name: str

    def __post_init__(self) -> None:
        require_choice("text.tokenizer", self.name, ["english", *_SEGMENTERS, "space"])

    @classmethod
    def for_language(cls, language: str, name: str = "auto") -> "Tokenizer":
        if name == "auto":
            return cls("thulac" if language == "zh" else "english")
        require(
            name not in (["english"] if language == "zh" else ["thulac", "jieba"]),
            f"text.tokenizer={name} does not suit captions in the language {language}. "
            "Set text.tokenizer=auto, or correct data.language.",
        )
        return cls(name)

    def split(self, text: str) -> list[str]:
        if self.name == "english":
            return _ENGLISH_WORD.findall(chinese.tidy(text).lower().replace("\u2019", "'"))
        if self.name == "space":
            return normalize("NFC", text).split()
        return chinese.split_words(text, _SEGMENTERS[self.name])

    def split_all(self, texts: Sequence[str]) -> list[list[str]]:
        if self.name in ("thulac", "jieba"):
            return cached_each("segmentation", [self.name, version(self.name)], texts, self.split)
        return [self.split(text) for text in texts]

    def join(self, words: Sequence[str]) -> str:
        if self.name in _SEGMENTERS:
            return chinese.join_words(words)
        text = " ".join(words)
        return re.sub(r" 's\b", "'s", text) if self.name == "english" else text
