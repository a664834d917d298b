"""VIST's files of stories in sequence and of descriptions in isolation (Huang et al. 2016)."""

from collections.abc import Iterator
from pathlib import Path

from tuwen.data.json_layouts import as_format_error
from tuwen.data.records import Row
from tuwen.data.tables import Entry
from tuwen.errors import require
from tuwen.storage.files import Json

VIST_FIELDS = {
    "image": "photo_flickr_id",
    "caption": "text",
    "story": "story_id",
    "order": "worker_arranged_photo_order",
    "album": "album_id",
}


def is_vist(document: object) -> bool:
    annotations = document.get("annotations") if isinstance(document, dict) else None
    return isinstance(annotations, list) and any(isinstance(a, list) for a in annotations[:1])


def vist_entries(document: Json, path: Path) -> Iterator[Entry]:
    """Each sentence, with its photo's and its album's records as context."""
    with as_format_error(f"{path} is not a VIST story-in-sequence file"):
        photos, albums = (
            {str(each["id"]): each for each in document.get(kind, [])}
            for kind in ("images", "albums")
        )
        for number, (sentence,) in enumerate(document["annotations"], start=1):
            photo, album = str(sentence["photo_flickr_id"]), str(sentence["album_id"])
            context = {"images": photos.get(photo), "albums": albums.get(album)}
            context = {kind: record for kind, record in context.items() if record}
            yield Entry(f"{path}, annotation {number}", sentence, context)


def vist_rows(
    document: Json, path: Path, split: str | None = None, text: str = "text"
) -> Iterator[Row]:
    with as_format_error(f"{path} is not a VIST story-in-sequence file"):
        for number, (sentence,) in enumerate(document["annotations"], start=1):
            ids = {role: str(sentence[f]) for role, f in VIST_FIELDS.items() if role != "caption"}
            place = f"{path}, annotation {number}"
            yield Row(caption=sentence[text].strip(), place=place, split=split, **ids)


def vist_descriptions(document: Json, path: Path, text: str = "text") -> Iterator[Row]:
    with as_format_error(f"{path} is not a VIST description-in-isolation file"):
        for number, (entry,) in enumerate(document["annotations"], start=1):
            place, description = f"{path}, annotation {number}", entry.get(text)
            require(
                entry.get("tier") != "story-in-sequence",
                f"{place} is a story's sentence, which would give the model its own references. "
                "dii/ is for VIST's descriptions in isolation: run `tuwen data fetch vist`.",
            )
            require(isinstance(description, str), f"{place} has no `{text}`.")
            if description.strip():
                yield Row(str(entry["photo_flickr_id"]), description.strip(), place)
