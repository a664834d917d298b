"""Captions stored as the answers in chats, the usual format for fine-tuning a VLM."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from tuwen.errors import listing, require
from tuwen.storage.files import Json

_ANSWER_ROLES = ("assistant", "gpt", "model")
_PHOTO_MARKER = re.compile(r"<\|?image(_\d+)?\|?>")

Chat = list[Json]


def is_chat(cell: object) -> TypeGuard[Chat]:
    turns = cell if isinstance(cell, list) else []
    return bool(turns) and all(isinstance(t, dict) and t.keys() & {"role", "from"} for t in turns)


def question_answers(chat: Chat, place: str) -> Iterator[tuple[str, object]]:
    """Each question, with its answer."""
    roles = [str(turn.get("role", turn.get("from"))).lower() for turn in chat]
    require(set(roles) & set(_ANSWER_ROLES), f"{place} is a chat with no answer. Add or remove it.")
    asked: list[str] = []
    for role, turn in zip(roles, chat, strict=True):
        content = turn.get("content", turn.get("value"))
        texts = _parts(content, "text")
        text = " ".join(texts) if texts and all(isinstance(t, str) for t in texts) else content
        if role in _ANSWER_ROLES:
            yield plain_question(" ".join(asked)), text
            asked = []
        elif role != "system" and isinstance(text, str):
            asked.append(text)


def plain_question(text: str) -> str:
    return " ".join(_PHOTO_MARKER.sub(" ", text).split())


def choose_questions(
    asked: Counter[str], wanted: str | Sequence[str] | None, file: object
) -> list[str]:
    """The questions whose answers are captions. Each of `wanted` must match exactly one."""
    counts = listing([f"{count:,} x {text!r:.100}" for text, count in asked.most_common()])
    if wanted is None:
        require(
            len(asked) <= 1,
            f"{file} answers {len(asked):,} different questions:\n{counts}\nName the one whose "
            "answers are the captions, by a word or more of it: data.question=WORDS, or --question "
            "in `tuwen score`. If all of them ask for a caption, set data.fields.ignore=question "
            "(--reference-field ignore=question).",
        )
        return list(asked)
    chosen = []
    for words in [wanted] if isinstance(wanted, str | int) else wanted:
        part = plain_question(str(words)).casefold()
        found = [text for text in asked if part == text.casefold()]
        found = found or [text for text in asked if part in text.casefold()]
        require(
            len(found) == 1,
            f"{len(found)} questions of {file} hold {words!r}. Give words that only one of these "
            f"has:\n{counts}",
        )
        chosen += found
    return chosen


def chat_images(chat: Chat) -> list[object]:
    kinds = ("image", "image_url")
    found = [part for turn in chat for kind in kinds for part in _parts(turn.get("content"), kind)]
    return [part.get("url", part) if isinstance(part, dict) else part for part in found if part]


def _parts(content: object, kind: str) -> list[Any]:
    if not isinstance(content, list):
        return []
    parts = [part for part in content if isinstance(part, dict) and part.get("type") == kind]
    return [part.get(kind, part.get("value")) for part in parts]
