"""A public dataset, laid out as its data module expects."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from tuwen.console import note
from tuwen.data.fetching.archives import unpack
from tuwen.data.fetching.downloads import Mirrors, download
from tuwen.data.fetching.photos import fetch_photos
from tuwen.data.fetching.sources import SOURCES, Download
from tuwen.errors import UserError, require_choice


def fetch(name: str, root: Path | None = None, mirrors: Sequence[str] = ()) -> Path:
    """Does only what is missing, and returns the dataset's folder."""
    require_choice("The dataset", name := name.lower().replace("-", "_"), SOURCES)
    source, mirrored = SOURCES[name], Mirrors(mirrors)
    root = root or Path(source.folder)
    note(source.terms)
    (root / ".fetched").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(root / ".fetched/lock", blocking=False):
            for each in source.downloads:
                _fetch_once(each, root, mirrored)
            if source.photos:
                fetch_photos(source.photos(root), root, mirrored)
    except Timeout:
        raise UserError(f"Another process is fetching into {root}. Wait for it.") from None
    if (root / "downloads").exists():
        note(f"{root / 'downloads'} is unpacked, and may be deleted.")
    if source.by_hand:
        note(f"Left to do by hand, in {root}: {source.by_hand}")
    return root


def _fetch_once(wanted: Download, root: Path, mirrored: Mirrors) -> None:
    if not (done := root / ".fetched" / wanted.name).exists():
        note(f"Fetching {mirrored(wanted.address)}")
        download(mirrored(wanted.address), file := root / "downloads" / wanted.name, wanted.md5)
        unpack(file, root / wanted.into)
        done.touch()
