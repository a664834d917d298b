"""Cached stages that are damaged, and a disk that is full."""

import errno
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import write

from tuwen.storage.files import write_text
from tuwen.storage.row_cache import cached_rows
from tuwen.storage.stages import cached_each, cached_folder
from tuwen.storage.tensor_cache import cached_tensors


def test_rows_whose_keys_are_damaged_are_not_taken_for_others(empty_cache):
    whole, (keys,) = STAGES["rows"](), empty_cache.rglob("photos.txt")
    keys.write_text("b\na\n")
    assert STAGES["rows"]() == whole


STAGES = {
    "folder": lambda: (
        cached_folder("s", 1, lambda new: write(new / "a", "0123456789")) / "a"
    ).read_text(),
    "each": lambda: cached_each("s", 1, ["a", "b"], str.upper),
    "tensors": lambda: (
        cached_tensors("s", 1, ["ab"], lambda _: {"x": torch.ones(3)}).read("ab")["x"].tolist()
    ),
    "rows": lambda: (
        cached_rows("s", 1, "uint8", (1,), "ab", lambda new: np.array([[ord(n)] for n in new]), "")
        .read("ab")
        .tolist()
    ),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"\xff\n" * len(b)])
def test_a_damaged_cache_entry_is_built_again(empty_cache, stage, damage):
    whole = STAGES[stage]()
    for file in filter(Path.is_file, empty_cache.rglob("*")):
        file.write_bytes(damage(file.read_bytes()))
    assert STAGES[stage]() == whole


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OSError, match=r"No space left.*mine\.json"):
        write_text(tmp_path / "mine.json", "{}")
