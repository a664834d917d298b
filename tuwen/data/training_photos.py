"""What a model has trained on, so that it is never scored on the same. See docs/formats.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tuwen.errors import UserError, require
from tuwen.storage.files import Json, read_json, write_json
from tuwen.storage.fingerprints import TRAINING_PHOTOS
from tuwen.vision.perceptual_hash import find_copies

FORMAT_VERSION = 1


class Identity(NamedTuple):
    """What identifies a photo, or the photos of a sequence."""

    hashes: Sequence[str]  # perceptual
    ids: Sequence[str] = ()  # dataset ids, known even when the photo's file is missing


@dataclass(frozen=True)
class TrainingPhotos:
    hashes: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    is_complete: bool = True  # false if the model, or one that it started from, has no list

    @staticmethod
    def of(identities: Iterable[Identity]) -> "TrainingPhotos":
        each = list(identities)
        hashes = frozenset(found for identity in each for found in identity.hashes if found)
        return TrainingPhotos(hashes, frozenset(name for identity in each for name in identity.ids))

    def __or__(self, other: "TrainingPhotos") -> "TrainingPhotos":
        is_complete = self.is_complete and other.is_complete
        return TrainingPhotos(self.hashes | other.hashes, self.ids | other.ids, is_complete)

    def contains(self, identities: Sequence[Identity]) -> list[bool]:
        asked = list({found for identity in identities for found in identity.hashes if found})
        copies = zip(asked, find_copies(asked, list(self.hashes)), strict=True)
        seen = {found for found, indices in copies if len(indices)}
        return [bool(seen & {*hashes} or self.ids & {*ids}) for hashes, ids in identities]

    def to_json(self) -> Json:
        lists = {"hashes": sorted(self.hashes), "ids": sorted(self.ids)}
        return {"format_version": FORMAT_VERSION, "is_complete": self.is_complete, **lists}

    @staticmethod
    def from_json(stored: Json) -> "TrainingPhotos":
        require(stored["format_version"] <= FORMAT_VERSION, "This model needs a later tuwen.")
        lists = frozenset(stored["hashes"]), frozenset(stored["ids"])
        return TrainingPhotos(*lists, stored["is_complete"])

    def write(self, model_folder: Path) -> None:
        write_json(model_folder / TRAINING_PHOTOS, self.to_json())

    @staticmethod
    def read(model_folder: Path) -> "TrainingPhotos":
        if not (file := model_folder / TRAINING_PHOTOS).exists():
            return UNKNOWN
        try:
            return TrainingPhotos.from_json(read_json(file))
        except (KeyError, TypeError):
            raise UserError(f"{file} is damaged. Copy the whole folder again.") from None


NONE, UNKNOWN = TrainingPhotos(), TrainingPhotos(is_complete=False)
