"""The captions in one cell: a text, a list, a chat, or any of those as pandas saves it."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from tuwen.data.chats import exchanges, is_chat
from tuwen.data.records import require_short
from tuwen.errors import UserError, require

TEXT_KEYS = ("caption", "text", "raw")  # as pycocoevalcap, Label Studio and Karpathy have it
_PACKED = re.compile(r"""[\[(]\s*['"{].*[\])]|\{['"](text|caption)['"]:.*\}""", re.DOTALL)


def texts_in(cell: Any, place: str) -> list[str]:
    cell = unpacked(cell)
    if isinstance(cell, str):
        return [require_short(cell, place)]
    if isinstance(cell, dict) and (keys := [key for key in TEXT_KEYS if key in cell]):
        if rivals := [key for key in keys if cell[key] and cell[key] != cell[keys[0]]]:
            raise UserError(
                f"{place}: both {keys[0]} and {rivals[0]} could be the text. Name one after the "
                f"field that holds them, as in data.fields.caption=sentences.{keys[0]} "
                "(--reference-field caption=... in `tuwen score`)."
            )
        return texts_in(cell[keys[0]], place)
    if not isinstance(cell, list):
        raise UserError(f"{place}: a caption must be text, not {cell!r:.60}.")
    require(cell, f"{place} has no caption.")
    if is_chat(cell):
        answers = [answer for _, answer in exchanges(cell, place)]
        require(len(answers) == 1, f"{place} is a dialogue. A caption is one question's answer.")
        return texts_in(answers[0], place)
    return [text for each in cell for text in texts_in(each, place)]


def unpacked(cell: Any) -> Any:
    """A list that a table holds as JSON, or as the text that Python and NumPy print."""
    if not (isinstance(cell, str) and _PACKED.fullmatch(cell)):
        return cell
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(SyntaxError, ValueError, TypeError, MemoryError):
        whole = re.sub(r"""(?<=['"]),?\s+(nan|None)(?=[\s,\])])""", "", cell)  # gaps in a list
        value = ast.literal_eval(re.sub(r"""(['"}])\s+(['"{])""", r"\1, \2", whole))
        if isinstance(value, list | tuple | dict):
            return list(value) if isinstance(value, tuple) else value
    return cell
