"""VIST's story-in-sequence files (Huang et al. 2016)."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tuwen.data.records import Row
from tuwen.data.tables import Entry
from tuwen.errors import UserError

VIST_FIELDS = {
    "image": "photo_flickr_id",
    "caption": "text",
    "story": "story_id",
    "order": "worker_arranged_photo_order",
    "album": "album_id",
}


def is_vist(document: Any) -> bool:
    annotations = document.get("annotations") if isinstance(document, dict) else None
    return isinstance(annotations, list) and any(isinstance(a, list) for a in annotations[:1])


def vist_entries(document: Any, path: Path) -> Iterator[Entry]:
    """With every field, and those of the sentence's photo and album."""
    with _as_vist(path):
        photos, albums = (
            {str(each["id"]): each for each in document.get(kind, [])}
            for kind in ("images", "albums")
        )
        for number, (sentence,) in enumerate(document["annotations"], start=1):
            photo, album = str(sentence["photo_flickr_id"]), str(sentence["album_id"])
            beside = {"images": photos.get(photo), "albums": albums.get(album)}
            beside = {kind: record for kind, record in beside.items() if record}
            yield Entry(f"{path}, annotation {number}", sentence, beside)


def vist_rows(
    document: Any, path: Path, split: str | None = None, text: str = "text"
) -> Iterator[Row]:
    with _as_vist(path):
        for number, (sentence,) in enumerate(document["annotations"], start=1):
            yield Row(
                image=str(sentence["photo_flickr_id"]),
                caption=sentence[text].strip(),
                place=f"{path}, annotation {number}",
                split=split,
                story=str(sentence["story_id"]),
                order=str(sentence["worker_arranged_photo_order"]),
                album=str(sentence["album_id"]),
            )


@contextmanager
def _as_vist(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else "wrong structure"
        raise UserError(f"{path} is not a VIST story-in-sequence file: {fault}.") from None
