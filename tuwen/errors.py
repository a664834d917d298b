"""The one exception for a user's mistake, and helpers that word it."""

import difflib
import importlib.util
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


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
def blaming(group: str, *also: type[Exception]) -> Iterator[None]:
    """Around building something from settings, which the user chose."""
    wrong: tuple[type[Exception], ...] = (TypeError, ValueError, *also)
    try:
        yield
    except wrong as error:
        raise UserError(f"The {group} settings are wrong: {first_line(error)}") from None
