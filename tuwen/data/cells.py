"""The captions in one cell: a text, a list, a chat, or any of those as pandas saves it."""

import ast
import json
import re
from contextlib import suppress

from tuwen.data.chats import is_chat, question_answers
from tuwen.data.records import require_short
from tuwen.errors import UserError, require

TEXT_KEYS = ("caption", "text", "raw")  # as pycocoevalcap, Label Studio and Karpathy have it
_SERIALIZED = re.compile(r"""[\[(]\s*['"{].*[\])]|\{['"](text|caption)['"]:.*\}""", re.DOTALL)


def captions_in(cell: object, place: str) -> list[str]:
    cell = unpacked(cell)
    if isinstance(cell, str):
        return [require_short(cell, place)]
    if isinstance(cell, dict) and (keys := [key for key in TEXT_KEYS if key in cell]):
        if others := [key for key in keys if cell[key] and cell[key] != cell[keys[0]]]:
            raise UserError(
                f"{place}: both {keys[0]} and {others[0]} could be the text. Name one after the "
                f"field that holds them, as in data.fields.caption=sentences.{keys[0]} "
                "(--reference-field caption=... in `tuwen score`)."
            )
        return captions_in(cell[keys[0]], place)
    if not isinstance(cell, list):
        raise UserError(f"{place}: a caption must be text, not {cell!r:.60}.")
    require(cell, f"{place} has no caption.")
    if is_chat(cell):
        answers = [answer for _, answer in question_answers(cell, place)]
        require(len(answers) == 1, f"{place} is a dialogue. A caption is one question's answer.")
        return captions_in(answers[0], place)
    return [text for each in cell for text in captions_in(each, place)]


def unpacked(cell: object) -> object:
    """Parse a cell that holds a list as JSON or as a Python or NumPy repr. Others pass through."""
    if not (isinstance(cell, str) and _SERIALIZED.fullmatch(cell)):
        return cell
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(SyntaxError, ValueError, TypeError, MemoryError):
        whole = re.sub(r"""(?<=['"]),?\s+(nan|None)(?=[\s,\])])""", "", cell)  # gaps in a list
        value = ast.literal_eval(re.sub(r"""(['"}])\s+(['"{])""", r"\1, \2", whole))
        if isinstance(value, list | tuple | dict):
            return list(value) if isinstance(value, tuple) else value
    return cell
