"""VIST's story-in-sequence files (Huang et al. 2016)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuwen.data.records import Row
from tuwen.errors import UserError


def is_vist(document: Any) -> bool:
    annotations = document.get("annotations") if isinstance(document, dict) else None
    return isinstance(annotations, list) and any(isinstance(a, list) for a in annotations[:1])


def vist_rows(
    document: Any, path: Path, split: str | None = None, text: str = "text"
) -> Iterator[Row]:
    try:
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
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else "wrong structure"
        raise UserError(f"{path} is not a VIST story-in-sequence file: {fault}.") from None
