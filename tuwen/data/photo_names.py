"""The ways in which two files may name one photo."""

from collections.abc import Iterator
from pathlib import PurePosixPath


def name_forms(name: str) -> Iterator[str]:
    """The ends of a path, longest first, with and without the file's suffix."""
    path = PurePosixPath(name.replace("\\", "/"))
    for start in range(max(1, len(path.parts))):
        ending = str(PurePosixPath(*path.parts[start:]))
        yield from (ending, ending.removesuffix(path.suffix))
