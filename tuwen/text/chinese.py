"""Chinese text: detection, conversion to Simplified, and word segmentation."""

import functools
import io
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from tuwen.errors import require

if TYPE_CHECKING:
    from opencc import OpenCC
    from thulac import thulac as Thulac

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_LATIN = "0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f"
_LATIN_RUN = re.compile(f"([{_LATIN}]+)")
_AMBIGUOUS_ZHE = re.compile("(?<![土原显卓巨专论译遗拙昭])著")  # OpenCC would misspell those words

Segmenter = Callable[[str], list[str]]


def has_han(text: str) -> bool:
    return re.search(f"[{_HAN}]", text) is not None


def language_of(captions: Iterable[str]) -> str:
    are_chinese = [has_han(caption) for caption in captions]
    return "zh" if 2 * sum(are_chinese) > len(are_chinese) else "en"


def simplified(text: str) -> str:
    """Traditional characters, of Taiwan or Hong Kong, as Simplified. Other text stays as it is."""
    plain = _converter("hk2s").convert(text)
    if "著" not in plain:
        return plain
    # Taiwan writes 着 as 著, which is a Simplified character too: 坐著 changes, and 显著 does not.
    in_context = _converter("tw2s").convert(_converter("s2tw").convert(plain))

    def in_simplified(match: re.Match[str]) -> str:
        return "着" if in_context[match.start() : match.end()] == "着" else "著"

    return _AMBIGUOUS_ZHE.sub(in_simplified, plain)


@functools.cache
def _converter(name: str) -> "OpenCC":
    from opencc import OpenCC

    return OpenCC(name)


def tidy(text: str) -> str:
    """Single spaces, and no invisible characters such as the zero-width space."""
    visible = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cf", "Cc"))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def is_word(token: str) -> bool:
    return any(unicodedata.category(character)[0] in "LMN" for character in token)


def runs(text: str) -> list[str]:
    """Split into Latin words or numbers and the stretches between them, without spaces."""
    return [run for part in _LATIN_RUN.split(tidy(text)) if (run := part.replace(" ", ""))]


def split_words(text: str, segment: Segmenter) -> list[str]:
    """Words to train on: Latin words and numbers whole, and no punctuation at the end."""
    words = [w for run in runs(text) for w in ([run] if _LATIN_RUN.match(run) else segment(run))]
    while words and words[-1] in "。.！!，,；;、":
        words.pop()
    return words


def join_words(words: Sequence[str]) -> str:
    text = ""
    for word in words:
        text += f" {word}" if _LATIN_RUN.match(text[-1:]) and _LATIN_RUN.match(word) else word
    return text


def load_thulac(with_tags: bool) -> "Thulac":
    import thulac

    with redirect_stdout(io.StringIO()):  # it announces itself on standard output
        return thulac.thulac(seg_only=not with_tags)


_thulac_segmenter = functools.cache(lambda: load_thulac(with_tags=False))


def thulac_words(text: str) -> list[str]:
    return [word for word, _ in _thulac_segmenter().cut(text) if word.strip()]


def jieba_words(text: str) -> list[str]:
    import jieba

    jieba.setLogLevel(logging.WARNING)
    return jieba.lcut(text)


def require_language(words: Iterable[str], language: str, dataset: str) -> None:
    require(
        (own := language_of(words)) == language,
        f"The model's language is {own}, but the captions of {dataset} are {language}. "
        "Choose data in the model's language (for the demo data, set data.language).",
    )
