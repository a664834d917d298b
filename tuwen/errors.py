"""The one exception for a user's mistake, and helpers that write its message."""

import difflib
import importlib.util
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuwen.own_code import OUR_PACKAGES, is_installed


class UserError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_choice(setting: str, value: object, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise UserError(
            f"{setting} cannot be {value!r}.{suggestion(str(value), choices)}"
            f" Choose from: {', '.join(choices)}."
        )


def require_counts(minimum: int = 1, **settings: object) -> None:
    for setting, value in settings.items():
        require(
            type(value) is int and value >= minimum,
            f"{setting} must be a whole number of at least {minimum}, not {value!r}.",
        )


def require_fractions(**settings: object) -> None:
    for setting, value in settings.items():
        require(
            isinstance(value, int | float) and 0 <= value < 1,
            f"{setting} must be at least 0 and below 1, not {value!r}.",
        )


def require_extra(extra: str, module: str) -> None:
    require(
        importlib.util.find_spec(module),
        f"This needs {module}. In tuwen's folder, run: pip install -e '.[{extra}]'",
    )


def suggestion(typed: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def listing(items: Collection[object], limit: int = 10) -> str:
    """Indented lines for the first few items."""
    lines = [f"  {item}" for item in list(items)[:limit]]
    if len(items) > limit:
        lines.append(f"  ... and {len(items) - limit} more")
    return "\n".join(lines)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        raise
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)


@contextmanager
def as_config_error(
    group: str, settings: Iterable[str] = (), also: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Reports an error in building from `settings` as a UserError, unless it is a user's bug."""
    caught: tuple[type[Exception], ...] = (TypeError, ValueError, *also)
    try:
        yield
    except caught as error:
        unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if _arose_in_own_code(error) and not (unknown and unknown[1] in settings):
            raise
        frames = reversed(traceback.extract_tb(error.__traceback__))
        networks = (f for f in frames if Path(f.filename).parent.name == "networks")  # often edited
        place = next((f"\nIt arose at {f.filename}:{f.lineno}." for f in networks), "")
        raise UserError(f"The {group} settings are wrong: {first_line(error)}{place}") from None


def _arose_in_own_code(error: BaseException) -> bool:
    """In a module outside tuwen and its libraries, or in the body of a paper's `assemble`."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    known = {*OUR_PACKAGES, *sys.stdlib_module_names}
    return frames[-1].f_code.co_name == "assemble" or any(
        package not in known and not is_installed(frame.f_code.co_filename)
        for package, frame in zip(packages, frames, strict=True)
    )
