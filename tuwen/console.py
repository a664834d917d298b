"""Notes and progress. They go to standard error, since standard output holds only results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from tqdm import tqdm

T = TypeVar("T")

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    _console.print(message)


def progress(items: Iterable[T], description: str, total: int, unit: str = "photo") -> Iterator[T]:
    """Show a bar once the work has proved slow; in a log file, refresh it rarely."""
    interval = 0.2 if _console.is_terminal else 30
    yield from tqdm(items, description, total, unit=unit, delay=2, mininterval=interval)
