"""Photos embedded in a captions file: bytes in Parquet, or a `data:` URL in any format."""

import base64
import hashlib
import io
from pathlib import Path

from PIL import Image

from tuwen.data.records import Row
from tuwen.errors import UserError
from tuwen.storage.files import Json, atomically
from tuwen.storage.stages import cache_root


def is_stored(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.startswith("data:image/")
    if isinstance(cell, list):
        return any(map(is_stored, cell))
    return isinstance(cell.get("bytes") if isinstance(cell, dict) else cell, bytes)


def given_name(cell: object) -> object:
    """The photo's name in a cell. Hugging Face stores bytes and a path, and may omit either."""
    if isinstance(cell, dict) and "bytes" in cell:
        return cell.get("path")
    return None if is_stored(cell) else cell


def stored_file(cell: Json | str | bytes, place: str, unpack: bool) -> tuple[str, str]:
    """A name made from the photo's bytes, and its file in the cache, which `unpack` writes."""
    content = cell["bytes"] if isinstance(cell, dict) else cell
    if isinstance(content, str):
        try:
            content = base64.b64decode(content.partition(";base64,")[2])
        except ValueError:
            raise UserError(f"{place}: the photo's base64 text is damaged. Repair it.") from None
    name = hashlib.sha256(content).hexdigest()[:20] + _suffix(content)
    file = cache_root() / "stored-photos" / name[:2] / name
    if unpack and not (file.is_file() and file.read_bytes() == content):
        with atomically(file) as partial:
            partial.write_bytes(content)
    return name, str(file)


def named_apart(row: Row, files: dict[str, str]) -> Row:
    """Rename a photo whose name a different one has. `files` maps each name to its first file."""
    if not row.stored or files.setdefault(row.image, row.stored) == row.stored:
        return row
    return row._replace(image=Path(row.stored).name)


def _suffix(content: bytes) -> str:
    try:
        with Image.open(io.BytesIO(content)) as image:
            return f".{image.format}".lower().replace("jpeg", "jpg").replace("mpo", "jpg")
    except (OSError, ValueError, Image.DecompressionBombError):
        return ".jpg"  # the photo check reports the fault later
