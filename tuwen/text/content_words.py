"""The nouns and verbs of captions, which become the tagger's labels."""

import functools
from collections.abc import Sequence
from importlib.metadata import version

from tuwen.storage.stages import cached_each
from tuwen.text import chinese
from tuwen.text.tokenizers import Tokenizer

THULAC_TAGS = {"n", "np", "ns", "ni", "nz", "v"}  # common and proper nouns, and main verbs
PENN_TAGS = ("NN", "VB")


def nouns_and_verbs(captions: Sequence[str], language: str) -> list[list[str]]:
    if language == "zh":
        return [[w for w, tag in words if tag in THULAC_TAGS] for words in _tag_chinese(captions)]
    return [
        [w for w, tag in words if tag.startswith(PENN_TAGS)] for words in _tag_english(captions)
    ]


def singular_nouns_and_verbs(captions: Sequence[str], language: str) -> list[list[str]]:
    if language == "zh":
        return nouns_and_verbs(captions, language)
    from textblob.en.inflect import singularize

    return [
        [singularize(w) if tag == "NNS" else w for w, tag in words if tag.startswith(PENN_TAGS)]
        for words in _tag_english(captions)
    ]


def _tag_chinese(captions: Sequence[str]) -> list[list[list[str]]]:
    model = functools.cache(lambda: chinese.load_thulac(with_tags=True))  # 2 GB, freed on return

    def tag(caption: str) -> list[list[str]]:
        return [pair for run in chinese.runs(caption) for pair in model().cut(run)]

    return cached_each("parts-of-speech", ["thulac", version("thulac")], captions, tag)


def _tag_english(captions: Sequence[str]) -> list[list[list[str]]]:
    def tag(caption: str) -> list[list[str]]:
        from textblob.en import parser  # its lexicon comes with the package

        return parser.find_tags(Tokenizer("english").split(caption))

    return cached_each("parts-of-speech", ["textblob", version("textblob")], captions, tag)
