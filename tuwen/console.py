"""Notes and progress. They go to standard error, since standard output holds only results."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def print_utf8() -> None:
    """Results are UTF-8 whatever the locale, since programs read them as JSON."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)  # above any bar that is showing


def progress(
    items: Iterable[T], description: str, total: int | None, unit: str = "photo"
) -> Iterator[T]:
    yield from tqdm(items, description, total, unit=unit, **_timing())


def byte_progress(chunks: Iterable[bytes], description: str, total: int | None) -> Iterator[bytes]:
    with tqdm(desc=description, total=total, unit="B", unit_scale=True, **_timing()) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))


def step_progress() -> dict[str, object]:
    """tqdm's settings for a bar within another, which a log file leaves out."""
    return {"desc": "steps", "leave": False, "disable": None, **_timing()}


def _timing() -> dict[str, float]:
    """Show a bar once the work has proved slow; in a log file, refresh it rarely."""
    return {"delay": 2, "mininterval": 0.2 if sys.stderr.isatty() else 30}
