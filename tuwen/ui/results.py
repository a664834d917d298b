"""The pictures that the page shows. Each request has a folder of its own, and so its addresses."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from uuid import uuid4

KEPT_BYTES = 500 * 10**6


class ResultFolders:
    """Beyond KEPT_BYTES the oldest go. Gradio deletes their files by age too."""

    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, Lock()
        self._kept: deque[tuple[Path, int]] = deque()
        self._bytes = 0

    @contextmanager
    def new(self) -> Iterator[Path]:
        (folder := self.root / uuid4().hex).mkdir(parents=True)
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder)
            raise
        size = sum(path.stat().st_size for path in (folder, *folder.iterdir()))
        with self._lock:
            self._bytes += size
            while self._kept and self._bytes > KEPT_BYTES:
                oldest, freed = self._kept.popleft()
                shutil.rmtree(oldest, ignore_errors=True)
                self._bytes -= freed
            self._kept.append((folder, size))
