"""Generated shapes, which need no download."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.stories import StoryDataModule
from tuwen.console import note
from tuwen.data.caption_files import read_caption_file
from tuwen.data.records import Record, group_by_photo
from tuwen.data.shape_scenes import generate_scenes
from tuwen.data.shapes import generate_shapes
from tuwen.data.stories import PhotoSequence
from tuwen.errors import require, require_counts

SPLIT_CYCLE = ["train"] * 8 + ["val", "test"]
SENTENCE_TEMPLATES = {
    "en": ("first came {} .", "then came {} .", "last came {} ."),
    "zh": ("首先，{}。", "然后，{}。", "最后，{}。"),
}


class DemoDataModule(StoryDataModule):
    default_name, has_official_split = "demo", True

    def __init__(self, photos: int = 1500, root: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        require_counts(len(SPLIT_CYCLE), photos=photos)
        require(
            root is None, "data.root needs a dataset too, such as data=folder or data=flickr8k."
        )
        self.photos, self.split_source = photos, "generated"

    def read(self) -> list[Record]:
        note(
            "Using the built-in demo data: generated shapes. For real photos, add "
            "data=flickr8k data.root=PATH, or data=folder data.root=PATH for your own."
            " Stories take data=vist or data=folder."
        )
        folder = generate_shapes(self.photos)
        rows = read_caption_file(folder / ("zh.json" if self.language == "zh" else "en.json")).rows
        return [
            replace(record, split=SPLIT_CYCLE[number % len(SPLIT_CYCLE)])
            for number, record in enumerate(group_by_photo(rows, folder))
        ]

    def read_stories(self) -> list[PhotoSequence]:
        """Each photo starts a story of two or three photos, all from its own split."""
        records, sequences = self.read(), []
        first, middle, last = SENTENCE_TEMPLATES["zh" if self.language == "zh" else "en"]
        pools = {split: [r for r in records if r.split == split] for split in SPLIT_CYCLE}
        for number, record in enumerate(records):
            generator = random.Random(number)
            others = generator.choices(pools[str(record.split)], k=generator.randint(1, 2))
            photos = (record, *others)
            templates = [first, *[middle] * (len(photos) - 2), last]
            story = tuple(t.format(p.captions[0]) for t, p in zip(templates, photos, strict=True))
            sequences.append(PhotoSequence(str(number // 20), photos, (story,), record.split))
        return sequences

    def read_descriptions(self) -> dict[str, tuple[str, ...]]:
        return {record.name: record.captions for record in self.read()}

    def visual_genome(self) -> Path:
        return generate_scenes()
