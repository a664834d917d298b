"""Command-line settings as people type them, in Hydra's stricter grammar."""

import re
from collections.abc import Iterable

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from tuwen.errors import require

FOLDERS = ("run_dir", "hydra.sweep.dir")  # never swept
TEXT_SETTINGS = (
    *(*FOLDERS, "name", "init_from", "search.begin_with"),
    *("data.root", "data.captions", "data.images"),
)
WORD_LISTS = ("search.must_include", "search.must_exclude")


def quote_override(line: str, is_sweep: bool = False) -> str:
    """Hydra refuses `data.root=照片` and `run_dir=run (1)`, and reads `run_dir=007` as 7."""
    key, equals, value = line.partition("=")
    require(equals or line.startswith("~"), f"{line!r} is not a setting. Write key=value.")
    if key == "+trainer.num_nodes":  # Hydra refuses to add a setting that is there
        return f"+{line}"
    if not value or value[0] in "'\"" or value == "null" or "${" in value:
        return line
    if key.lstrip("+") not in TEXT_SETTINGS:
        if _parses(line):
            return line
        if key in WORD_LISTS and (listed := re.fullmatch(r"\[([^][]*)\]", value)):
            return f"{key}=[{_quoted(map(str.strip, re.split('[,，、]', listed[1])))}]"
        require(
            not re.match(r"[\[{]|(range|choice|glob|interval)\(", value),
            f"Cannot read {line!r}. Check its brackets; a list is written key=[1,2].",
        )
    values = value.split(",") if is_sweep and key not in FOLDERS else [value]
    return f"{key}={_quoted(values)}"


def _quoted(values: Iterable[str]) -> str:
    return ",".join(QuotedString(value, Quote.single).with_quotes() for value in values)


def _parses(line: str) -> bool:
    try:
        OverridesParser.create().parse_override(line)
    except HydraException:
        return False
    return True
