"""Unpacking that stays inside its folder, and replaces nothing."""

import filecmp
import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from tuwen.console import progress
from tuwen.errors import UserError, first_line, listing, require
from tuwen.storage.files import atomically

_DAMAGED = (BadZipFile, gzip.BadGzipFile, tarfile.TarError, zlib.error, EOFError)


def unpack(download: Path, folder: Path) -> None:
    """A file that is no archive is copied."""
    scratch = download.with_name(f"{download.name}.unpacking")
    shutil.rmtree(scratch, ignore_errors=True)  # what a kill left
    scratch.mkdir()
    try:
        _extract(download, scratch)
        _merge(scratch, folder)
    except _DAMAGED as error:
        raise UserError(
            f"Cannot unpack {download}: {first_line(error)}\nDelete it and try again."
        ) from None
    finally:
        shutil.rmtree(scratch)


def _extract(download: Path, scratch: Path) -> None:
    if download.suffix == ".zip":
        with ZipFile(download) as zipped:
            names = [name for name in zipped.namelist() if not name.startswith("__MACOSX/")]
            for name in progress(names, download.name, len(names), unit="file"):
                _require_inside(download, name)
                zipped.extract(name, scratch)
    elif download.suffix in (".tgz", ".gz"):
        with gzip.open(download) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in progress(tar, download.name, None, unit="file"):
                _require_inside(download, member.name, member.isfile() or member.isdir())
                tar.extract(member, scratch, filter="data")
            while stream.read(2**20):  # to the checksum, which tarfile stops short of
                pass
    else:
        shutil.copyfile(download, scratch / download.name)


def _require_inside(archive: Path, name: str, is_plain: bool = True) -> None:
    path = PureWindowsPath(name)  # which knows both slashes, and drives
    require(
        is_plain and not path.anchor and ".." not in path.parts,
        f"{archive} is refused: {name!r} could lead out of its folder. "
        "Delete it, and get it from another source.",
    )


def _merge(scratch: Path, folder: Path) -> None:
    files = [path for path in scratch.rglob("*") if path.is_file()]
    places = {file: folder / file.relative_to(scratch) for file in files}
    taken = [
        place
        for file, place in places.items()
        if place.exists() and not filecmp.cmp(file, place, shallow=False)
    ]
    require(
        not taken,
        f"These files differ from the published ones:\n{listing(taken)}\n"
        "Move them away, or name another --root.",
    )
    for file, place in places.items():
        with atomically(place) as partial:  # between two disks, a move is a copy
            shutil.move(file, partial)
