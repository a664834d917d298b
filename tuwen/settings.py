"""Nested settings by their dotted names, as the command line gives them."""

from collections.abc import Iterator
from typing import Any


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = f"{prefix}{key}"
        yield from flatten(value, f"{name}.") if isinstance(value, dict) else [(name, value)]
