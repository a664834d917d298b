"""Cached stages: expensive results, keyed by their inputs and settings, and built on first need.

`cached_folder` is for a result that is made whole, `cached_each` for one made item by item.
"""

import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tuwen.console import note, progress
from tuwen.errors import UserError
from tuwen.storage.files import PARTIAL, atomically, write_text, writing_to

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
CACHE_VERSION = 1
COMMIT_EVERY = 256
_DAMAGE_ERRORS = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB", "SQLITE_ERROR")


def cache_root() -> Path:
    return Path(os.environ.get("TUWEN_CACHE") or user_cache_path("tuwen")).expanduser().absolute()


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def weights_fingerprint(tensors: Iterable["Tensor"]) -> str:
    """Independent of the layers' names and order, which libraries change between releases."""
    return fingerprint(
        sorted(hashlib.sha256(t.cpu().numpy().tobytes()).hexdigest() for t in tensors)
    )


@contextmanager
def locked_entry(stage: str, key: object) -> Iterator[Path]:
    """The path of a stage's entry, which no other process touches meanwhile."""
    entry = cache_root() / stage / fingerprint([CACHE_VERSION, key])
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        held = lock.acquire(timeout=5)
    except Timeout:
        note(f"Waiting for another process that is building the {stage} stage.")
        held = lock.acquire()
    with held, writing_to(entry):
        yield entry


def discard_damaged(path: Path) -> None:
    note(f"The cache's {path} is damaged, and is built again.")
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def cached_folder(stage: str, key: object, build: Callable[[Path], None]) -> Path:
    with locked_entry(stage, key) as entry:
        checksum = entry.with_suffix(".sum")
        if entry.exists() and not checksum.exists():  # it is from before there were checksums
            write_text(checksum, _checksum(entry))
        elif entry.exists() and checksum.read_bytes() != _checksum(entry).encode():
            discard_damaged(entry)
        if not entry.exists():
            for leftover in entry.parent.glob(f"{PARTIAL}{entry.name}*"):
                shutil.rmtree(leftover)
            with atomically(entry) as new:
                new.mkdir()
                build(new)
                write_text(checksum, _checksum(new))
    return entry


def _checksum(folder: Path) -> str:
    files = (path for path in folder.rglob("*") if path.is_file())
    return fingerprint({str(file.relative_to(folder)): file_fingerprint(file) for file in files})


def cached_each(
    stage: str, key: object, items: Sequence[str], compute: Callable[[str], T], threads: int = 1
) -> list[T]:
    """Each result, stored as JSON. Only new items are computed, and a kill loses few of them."""
    with locked_entry(stage, key) as entry:
        fill = partial(_fill, file := entry.with_suffix(".sqlite"), stage, items, compute, threads)
        try:
            try:
                return fill()
            except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
                if getattr(error, "sqlite_errorname", "SQLITE_CORRUPT") not in _DAMAGE_ERRORS:
                    raise
                discard_damaged(file)
                return fill()
        except sqlite3.OperationalError as error:  # such as a full disk
            raise UserError(f"Cannot use {file}: {error}. TUWEN_CACHE moves the cache.") from None


def _fill(
    file: Path, stage: str, items: Sequence[str], compute: Callable[[str], T], threads: int
) -> list[T]:
    with closing(sqlite3.connect(file)) as store, ThreadPoolExecutor(threads) as pool:
        store.execute("CREATE TABLE IF NOT EXISTS results (item TEXT PRIMARY KEY, result TEXT)")

        def stored(item: str) -> tuple[str] | None:
            query = "SELECT result FROM results WHERE item = ?"
            return store.execute(query, [fingerprint(item)]).fetchone()

        def compute_missing() -> Iterator[T]:
            for start in range(0, len(missing), COMMIT_EVERY):
                yield from pool.map(compute, missing[start : start + COMMIT_EVERY])
                store.commit()

        missing = [item for item in dict.fromkeys(items) if stored(item) is None]
        results = progress(compute_missing(), stage, len(missing), unit="item")
        for item, result in zip(missing, results, strict=True):
            row = [fingerprint(item), json.dumps(result)]
            store.execute("INSERT INTO results VALUES (?, ?)", row)
        return [json.loads(found[0]) for item in items if (found := stored(item))]
