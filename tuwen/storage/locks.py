"""One process at a time for an output. The system frees a lock when its process ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tuwen.errors import UserError


@contextmanager
def exclusively(lock_file: Path, refusal: str) -> Iterator[None]:
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise UserError(refusal) from None
    with held:
        yield


@contextmanager
def locked_output(file: Path) -> Iterator[None]:
    """The lock file is beside the output, where other machines see it, and is then removed."""
    lock_file = file.with_name(f".{file.name}.lock")
    refusal = f"Another command is writing {file}. Wait for it, or name another file with --out."
    with exclusively(lock_file, refusal):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, releasing it deletes it
                lock_file.unlink()
