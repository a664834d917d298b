"""What a datamodule offers a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from tuwen.data.records import SPLITS, Record
from tuwen.data.stories import PhotoSequence
from tuwen.data.training_photos import Identity, TrainingPhotos
from tuwen.errors import require


@runtime_checkable
class PhotoData(Protocol):
    """conf/data/_defaults.yaml explains the settings."""

    name: str
    root: Path
    language: str  # once a split has been read
    encoding: str
    bad_files: str
    batch_size: int
    batch_unit: str
    num_workers: int
    augment: bool
    eval_batch_size: int
    seen_photos: str
    sentences: Path | None
    captions_without_photos: list[Record]  # for training, once `photos_of` has read that split

    def photos_of(self, splits: Sequence[str] = SPLITS) -> dict[str, list[Record]]: ...

    def protocol(self, split: str) -> dict[str, object]: ...

    def fingerprint(self) -> str: ...

    def identify(self, items: Sequence[Record | PhotoSequence]) -> list[Identity]: ...

    def training_photos(self) -> TrainingPhotos: ...

    def official_training_photos(self) -> TrainingPhotos: ...


@runtime_checkable
class StoryData(PhotoData, Protocol):
    without_photos: list[PhotoSequence]  # further training stories, once `stories_of` has read them
    descriptions: str  # who describes the photos that a model is scored on: captioner or people

    def stories_of(
        self,
        splits: Sequence[str] = SPLITS,
        needs_photos: bool = True,
        needs_descriptions: bool = False,
    ) -> dict[str, list[PhotoSequence]]: ...

    def with_descriptions(self, sequences: Sequence[PhotoSequence]) -> list[PhotoSequence]: ...

    def story_protocol(self, split: str) -> dict[str, object]: ...

    def visual_genome(self) -> Path: ...


def require_stories(data: object) -> None:
    name = getattr(data, "name", data)
    require(isinstance(data, StoryData), f"{name} has no stories. Use data=vist or data=folder.")
