"""Photos that are downloaded one by one, each from the first of its addresses that has it."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from tuwen.console import note, progress
from tuwen.data.fetching.downloads import CHUNK, Mirrors, reason
from tuwen.data.fetching.pace import Pace
from tuwen.data.fetching.photo_lists import Addresses
from tuwen.errors import listing, require
from tuwen.storage.files import atomically, write_json
from tuwen.vision.photos import BadPhotoError, load_photo

AT_ONCE, MAX_MEGABYTES = 8, 100


def fetch_photos(wanted: Addresses, root: Path, mirrors: Mirrors) -> None:
    """Those that are not there yet."""
    missing = [photo for photo in wanted if not photo.exists()]
    pool, pace = ThreadPoolExecutor(AT_ONCE), Pace()
    try:
        outcomes = pool.map(
            lambda photo: _fetch_any(map(mirrors, wanted[photo]), photo, pace), missing
        )
        faults = zip(missing, progress(outcomes, "photos", len(missing)), strict=True)
        failed = {photo.stem: fault for photo, fault in faults if fault}
    finally:
        pace.stop()
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for them all
    write_json(report := root / "failed_photos.json", failed)
    summary = f"{len(wanted) - len(failed):,} of {len(wanted):,} photos are here."
    if failed:
        summary += (
            f" {len(failed):,} failed, and are listed in {report}:\n"
            f"{listing([f'{name}: {fault}' for name, fault in failed.items()], 5)}\n"
            "Run this again to retry them, or train with data.bad_files=skip."
        )
    require(len(failed) < len(wanted), summary)
    note(summary)


def _fetch_any(addresses: Iterable[str], target: Path, pace: Pace) -> str | None:
    """Returns what went wrong with the last."""
    fault: str | None = "it has no address"
    for address in addresses:
        if not (fault := _fetch(address, target, pace)):
            break
    return fault


def _fetch(address: str, target: Path, pace: Pace) -> str | None:
    """The loader goes by content, so a PNG may be called .jpg."""
    try:
        with (
            pace.get(address) as reply,
            atomically(target) as partial,
        ):
            reply.raise_for_status()
            if "photo_unavailable" in reply.url:  # Flickr's picture of an apology
                raise BadPhotoError(target, "it was taken down")
            with partial.open("wb") as file:
                for chunk in reply.iter_content(CHUNK):
                    file.write(chunk)
                    if file.tell() > MAX_MEGABYTES * 1e6:
                        raise BadPhotoError(target, f"it is over {MAX_MEGABYTES} MB")
            load_photo(partial, at_least=8)
    except requests.RequestException as error:
        return reason(error)
    except BadPhotoError as error:
        return error.reason
    return None
