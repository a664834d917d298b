"""A cached stage that keeps one array for each item, and reads them through a memory map.

An entry is two append-only files: the rows, and the key of each row's item. A row counts once its
key is written, so a killed build resumes where it stopped.
"""

import math
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from tuwen.console import note, progress
from tuwen.errors import require
from tuwen.hardware import CPU_BATCH_SIZE, MAX_BATCH_SIZE
from tuwen.processes import is_distributed
from tuwen.storage.files import write_text
from tuwen.storage.stages import discard_damaged, file_fingerprint, fingerprint, locked_entry

# Rows are computed and written this many at a time. The batch size affects rounding, so a
# resumed build must use the same batches as an uninterrupted one.
BATCH_SIZE = CPU_BATCH_SIZE
SHARE_SIZE = MAX_BATCH_SIZE  # rows in a shard, a whole number of batches


@dataclass(frozen=True)
class Rows:
    """Holds no open file, so loader workers can be spawned with it."""

    path: Path
    dtype: str
    shape: tuple[int, ...]  # of one row
    numbers: dict[str, int]

    def read(self, items: Sequence[str]) -> np.ndarray:
        table = np.memmap(self.path, self.dtype, "r", shape=(len(self.numbers), *self.shape))
        return np.asarray(table[[self.numbers[item] for item in items]])


def cached_rows(
    stage: str,
    key: object,
    dtype: str,
    shape: tuple[int, ...],
    items: Iterable[str],
    compute: Callable[[Sequence[str]], Iterable[np.ndarray]],
    doing: str,
    unit: str = "picture",
    batch_size: int = BATCH_SIZE,
) -> Rows:
    """`compute` gets the items that have no row yet. `doing` says what it does, for the user."""
    wanted, row_bytes = set(items), np.dtype(dtype).itemsize * math.prod(shape)
    fill = partial(_fill, stage, key, dtype, shape, batch_size)

    def announce(missing: Sequence[str], entry: Path) -> None:
        if missing:
            _announce(f"{doing} {len(missing):,} {unit}s", len(missing) * row_bytes, entry)

    def compute_alone(missing: Sequence[str], entry: Path) -> Iterable[np.ndarray]:
        announce(missing, entry)
        return progress(compute(missing), stage, len(missing), unit)

    if is_distributed():
        so_far = fill([], lambda *_: [])
        announce(missing := sorted(wanted - so_far.numbers.keys()), so_far.path.parent)
        _fill_distributed(fill, missing, compute, so_far.path.parent, stage)
    return fill(wanted, compute_alone)


def _fill_distributed(
    fill: Callable[..., Rows],
    missing: Sequence[str],
    compute: Callable[[Sequence[str]], Iterable[np.ndarray]],
    entry: Path,
    stage: str,
) -> None:
    """The processes that see this cache each take the next shard that no other holds."""

    def compute_shard(shard: Sequence[str], wait: bool) -> bool:
        try:
            with FileLock(entry / f"{fingerprint(shard[0])}.lock", blocking=wait):
                known = fill([], lambda *_: []).numbers
                new = [item for item in shard if item not in known]
                rows = dict(zip(new, compute(new), strict=True))
                fill(new, lambda asked, _: [rows[item] for item in asked])
        except Timeout:
            return False
        return True

    shards = [missing[n : n + SHARE_SIZE] for n in range(0, len(missing), SHARE_SIZE)]
    shown = progress(shards, stage, len(shards), unit="shard")
    for shard in [shard for shard in shown if not compute_shard(shard, wait=False)]:
        compute_shard(shard, wait=True)  # its holder may have died


def _fill(
    stage: str,
    key: object,
    dtype: str,
    shape: tuple[int, ...],
    batch_size: int,
    items: Iterable[str],
    compute: Callable[[Sequence[str], Path], Iterable[np.ndarray]],
) -> Rows:
    row_bytes = np.dtype(dtype).itemsize * math.prod(shape)
    with locked_entry(stage, key) as entry:
        path, keys, checksum = entry / f"rows.{dtype}", entry / "photos.txt", entry / "photos.sum"
        if checksum.exists() and not (
            keys.exists() and checksum.read_bytes() == file_fingerprint(keys).encode()
        ):
            discard_damaged(entry)
        entry.mkdir(exist_ok=True)
        checksum.unlink(missing_ok=True)  # a build that is killed has none, and resumes
        with path.open("ab") as rows, keys.open("a+b") as index:
            index.seek(0)
            lines = index.read().decode("ascii", "replace").split("\n")[:-1]
            known = [*takewhile(_is_key, lines[: path.stat().st_size // row_bytes])]
            index.truncate(sum(len(line) + 1 for line in known))
            rows.truncate(len(known) * row_bytes)

            missing = sorted(set(items) - set(known))
            pairs = zip(missing, compute(missing, entry), strict=True)
            while batch := list(islice(pairs, batch_size)):
                rows.write(b"".join(row.astype(dtype).tobytes() for _, row in batch))
                rows.flush()
                index.write("".join(f"{item}\n" for item, _ in batch).encode())
                index.flush()
            os.fsync(rows.fileno())
        write_text(checksum, file_fingerprint(keys))
    return Rows(path, dtype, shape, {item: number for number, item in enumerate(known + missing)})


def _is_key(line: str) -> bool:
    """From a damaged line on, the rows are computed again."""
    return line.isascii() and line.isprintable()


def _announce(work: str, size: int, entry: Path) -> None:
    free = shutil.disk_usage(entry).free
    require(
        size < free,
        f"{work} needs {size / 1e6:,.0f} MB, but {entry} has {free / 1e6:,.0f} MB free. "
        "Point TUWEN_CACHE at a larger disk, or lower backbone.grid_size or the pictures' size.",
    )
    note(f"{work} once: {size / 1e6:,.0f} MB in {entry}")
