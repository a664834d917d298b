"""From VIST's text, which is tokenised, in lower case and has placeholders for names, to prose."""

import re
from collections.abc import Iterator
from itertools import groupby

# VIST's places and organisations are bare words, one for each word of the name.
STAND_INS = {
    "[male]": "man",
    "[female]": "woman",
    "[location]": "city",
    "location": "city",
    "[organization]": "club",
    "organization": "club",
}
# A ban on repeated tokens makes a model misspell them: "[ male]", "[Female", "[man]".
BRACKETED = re.compile(r"\[ ?(\w*)(?: ?\])?|(\w*)\]")
DETERMINERS = re.compile("the|a|an|this|my|our|his|her|their|your|'s")
ADJECTIVES = re.compile("little|big|old|young|new|good|great|best|beautiful|perfect|poor")
# After these, a sentence reads as well with no name.
KIN = re.compile(
    r"(\w*friend|buddy|aunt|uncle|brother|sister|cousin|wife|husband|son|daughter|niece|nephew"
    r"|grand\w+|mom|dad|mother|father|baby|dog|cat|neighbor|boss|coach)s?"
)
NAMING = re.compile(r"named|called|mrs?\.|ms\.|dr\.|st\.")  # these go with the name
PROPER = re.compile(
    r"\b(i|(mon|tues|wednes|thurs|fri|satur|sun)days?|january|february|april|june|july|august"
    r"|september|october|november|december|christmas|halloween|easter|thanksgiving|americans?)\b"
)


def as_prose(sentence: str) -> str:
    text = " ".join(_without_placeholders(BRACKETED.sub(_respelled, sentence).split()))
    text = re.sub(r"\b(gon|wan) na\b", r"\1na", text)
    text = re.sub(r" (?=[.,!?;:%)]|''|n't\b|'(s|m|re|d|ll|ve)\b|'( |$))|(?<=[($#]) ", "", text)
    text = re.sub(r"`` ?|''", '"', text)
    text = PROPER.sub(lambda word: word[0].capitalize(), text)
    text = re.sub(r'(^|(?<!\.\.)[.!?]"? )"?[a-z]', lambda start: start[0].upper(), text)
    return text.rstrip(",;:") + "." if re.search(r"[A-Za-z0-9,;:]$", text) else text


def as_prose_if_tokenised(text: str) -> str:
    """VIST's text has no capital, and a space before its last stop."""
    is_tokenised = text.islower() and text.isascii() and re.search(r" [.!?]$|male\]", text)
    return as_prose(text) if is_tokenised else text


def _respelled(bracketed: re.Match[str]) -> str:
    word = bracketed[1] or bracketed[2] or ""
    return placeholder if (placeholder := f"[{word.lower()}]") in STAND_INS else word


def _without_placeholders(words: list[str]) -> list[str]:
    kept: list[str] = []
    for word, is_placeholder in _names_as_one(words):
        if not is_placeholder:
            kept.append(word)
            continue
        before, is_person = kept[-1] if kept else "", "male" in word
        if NAMING.fullmatch(before):
            if kept.pop() in ("named", "called"):
                continue
            before = kept[-1] if kept else ""
        if is_person and KIN.fullmatch(before):
            kept = [*_with_determiner(kept[:-1], "our"), before]
        elif before == "an":
            kept[-1:] = "a", STAND_INS[word]
        elif before != "downtown":
            kept = [*_with_determiner(kept, "the"), STAND_INS[word]]
    return kept


def _with_determiner(words: list[str], determiner: str) -> list[str]:
    """Ready for a noun."""
    start = len(words)
    while start and ADJECTIVES.fullmatch(words[start - 1]):
        start -= 1
    has_one = start and DETERMINERS.fullmatch(words[start - 1])
    return words if has_one else [*words[:start], determiner, *words[start:]]


def _names_as_one(words: list[str]) -> Iterator[tuple[str, bool]]:
    """Each word, and whether it stands for a name. "The location" is plain English."""
    before: list[str] = []
    for is_name, group in groupby(words, STAND_INS.__contains__):
        run = list(group)
        is_plain = len(run) == 1 and run[0].isalpha() and _with_determiner(before, "the") == before
        yield from [(run[0], True)] if is_name and not is_plain else ((w, False) for w in run)
        before += run
