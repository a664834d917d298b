import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write
from PIL import Image

from tuwen import UserError
from tuwen.storage import files
from tuwen.storage.pictures import save_new_png

# Past this limit a write fails half-way, as on a full disk.
ON_A_FULL_DISK = """
import pathlib, random, resource, sys
from PIL import Image
from tuwen.storage.files import write_text
from tuwen.storage.pictures import save_new_png

folder, noise = pathlib.Path(sys.argv[1]), random.Random(0).randbytes(64 * 64 * 3)
picture = Image.frombytes("RGB", (64, 64), noise)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
"""


@pytest.mark.parametrize(
    "call", ["save_new_png(picture, folder, 'a')", "write_text(folder / 'old.txt', noise.hex())"]
)
def test_a_write_that_fails_half_way_leaves_the_folder_as_it_was(tmp_path, call):
    pytest.importorskip("resource")
    old = write(tmp_path / "old.txt", "kept")
    command = [sys.executable, "-c", ON_A_FULL_DISK + call, tmp_path]
    assert b"File too large" in subprocess.run(command, capture_output=True).stderr
    assert [*tmp_path.iterdir()] == [old] and old.read_text() == "kept"


@pytest.fixture(params=["links", "no links"])
def folder(tmp_path, monkeypatch, request):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)
    return tmp_path


def test_a_taken_name_gets_a_number(folder):
    paths = [save_new_png(Image.new("L", (1, 1), n), folder, "a") for n in range(3)]
    assert [path.name for path in paths] == ["a.png", "a-2.png", "a-3.png"]
    assert [Image.open(path).getpixel((0, 0)) for path in paths] == [0, 1, 2]
    assert {*folder.iterdir()} == {*paths}


def test_a_file_that_appears_meanwhile_is_kept(folder):
    target = folder / "t.txt"
    with pytest.raises(UserError, match="meanwhile"), files.atomically(target, False) as partial:
        partial.write_text("ours")
        target.write_text("theirs")
    assert [*folder.iterdir()] == [target] and target.read_text() == "theirs"


@pytest.mark.parametrize("name", [".", "lr0.01", "birds.v2", "a/b", "there.png"])
def test_a_folder_may_have_a_dot_in_its_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there.png").mkdir()
    files.require_folder(Path(name), "--out", "PNG files")
