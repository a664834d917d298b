"""Flags that exclude a row, such as VizWiz's is_rejected."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from tuwen.data.tables import plain_name
from tuwen.errors import UserError, require

_KNOWN = ("isrejected", "isprecanned", "wascancelled")  # VizWiz and Label Studio define them
# Other such names have no fixed meaning: fastai's is_valid marks the validation rows.
_DROPS = r"(is|was)?(rejected|precanned|cancell?ed|deleted|excluded?|ignored?|skip(ped)?|invalid)"
_KEEPS = r"(is)?(keep|approved|accepted|included?|valid)"
_YES = {"true", "1", "1.0", "yes", "y", "x", "是"}
_NO = {"false", "0", "0.0", "no", "n", "否", "", "none"}


@dataclass(frozen=True)
class RowFlags:
    """`keep` and `drop` hold the plain names of the flags that the user named."""

    keep: Collection[str] = ()
    drop: Collection[str] = ()

    def is_flag(self, field: str) -> bool:
        name = plain_name(field)
        return name in self.keep or name in self.drop or _looks_like_flag(name)

    def excludes(self, field: str, cell: object, place: str) -> bool:
        name, value = plain_name(field), str(cell).strip().lower()
        is_chosen = name in self.keep or name in self.drop
        if name.endswith("status") and not is_chosen:
            return bool(re.fullmatch(_DROPS, value))
        require(
            value in _YES | _NO,
            f"{place}: {field} is {value!r:.40}, so the row may or may not count. Make it true or "
            f"false, or set data.fields.ignore={field} (--reference-field ignore={field} in "
            "`tuwen score`).",
        )
        true_drops = name in self.drop if is_chosen else bool(re.fullmatch(_DROPS, name))
        is_excluded = value in (_YES if true_drops else _NO)
        if is_excluded and not (is_chosen or name in (*_KNOWN, "keep")):
            raise UserError(_ambiguity_message(field, value, place))
        return is_excluded


@cache
def _looks_like_flag(name: str) -> bool:
    return bool(re.fullmatch(f"{_DROPS}|{_KEEPS}|(review)?status", name))


def _ambiguity_message(field: str, value: str, place: str) -> str:
    fastai = (
        "\nIf it marks validation rows, as in fastai, ignore it, or put a column split with "
        "train, val and test in its place."
    )
    return (
        f"{place}: {field} is {value or 'empty'}, which may or may not mean that the row does not "
        "count. Choose one:\n"
        f"  data.fields.ignore={field}  reads every row\n"
        f"  data.fields.keep={field}    reads the rows where it is true\n"
        f"  data.fields.drop={field}    reads the rows where it is false\n"
        f"In `tuwen score`, write --reference-field or --candidate-field ignore={field}."
    ) + fastai * plain_name(field).endswith("isvalid")
