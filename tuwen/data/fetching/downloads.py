"""One file over HTTP. pooch would start again after a break, and COCO's files reach 19 GB."""

import hashlib
import shutil
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

import requests

from tuwen.console import byte_progress
from tuwen.errors import UserError, require
from tuwen.storage.files import read_json, write_json

TIMEOUT_SECONDS, CHUNK = 30, 2**16


class Mirrors:
    def __init__(self, rules: Sequence[str]) -> None:
        """Each rule is OLD=NEW, two beginnings of addresses."""
        self.rules = dict(rule.partition("=")[::2] for rule in rules)
        for old, new in self.rules.items():
            require(
                all(address.startswith(("http://", "https://")) for address in (old, new)),
                f"A mirror is OLD=NEW, as in https://github.com=https://example.org/gh, not {old}.",
            )

    def __call__(self, address: str) -> str:
        if old := max(filter(address.startswith, self.rules), key=len, default=""):
            return f"{self.rules[old].rstrip('/')}/{address.removeprefix(old).lstrip('/')}"
        return address


def reason(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    return f"the connection failed ({type(error).__name__})"


def download(address: str, target: Path, md5: str | None = None) -> None:
    """A `target` that exists is only checked, so that it can be brought by other means."""
    if not target.exists():
        try:
            _transfer(address, target)
        except requests.RequestException as error:
            raise UserError(
                f"Cannot download {address}: {reason(error)}.\nRun this again to resume, "
                f"name a --mirror, or save the file as {target} yourself."
            ) from None
    if md5:
        with target.open("rb") as file:
            found = hashlib.file_digest(file, "md5").hexdigest()
        require(found == md5, f"{target} has the MD5 {found}, not {md5}. Delete it and try again.")


def _transfer(address: str, target: Path) -> None:
    partial, version = (target.with_name(f"{target.name}.{end}") for end in ("part", "version"))
    headers = {"Accept-Encoding": "identity"}  # a range counts bytes as they are sent
    if partial.exists() and version.exists() and (tag := read_json(version)):
        start = max(0, partial.stat().st_size - 1)  # a whole file would leave nothing to ask for
        headers |= {"Range": f"bytes={start}-", "If-Range": tag}
    with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        require(
            "html" not in reply.headers.get("Content-Type", ""),
            f"{address} gave a web page. Save the file as {target} yourself, or name a --mirror.",
        )
        is_rest = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        start = int(reply.headers["Content-Range"].split()[1].partition("-")[0]) if is_rest else 0
        size = int(reply.headers.get("Content-Length", 0))
        target.parent.mkdir(parents=True, exist_ok=True)
        require(
            size < shutil.disk_usage(target.parent).free,
            f"{target.name} needs {size / 1e9:.1f} GB, more than is free in {target.parent}.",
        )
        with partial.open("ab") as file:
            file.truncate(start)
            write_json(version, reply.headers.get("ETag") or reply.headers.get("Last-Modified"))
            file.writelines(byte_progress(reply.iter_content(CHUNK), target.name, size or None))
    partial.replace(target)
    version.unlink()
