"""A dataset of your own: each photo's caption is the name of its folder."""

from datamodules.base import CaptionDataModule
from tuwen.data.records import Record, split_by_name
from tuwen.vision.photos import find_photos


class NamedFolders(CaptionDataModule):
    layout = "Expected: photos/a dog runs/1.jpg, photos/a cat sleeps/2.jpg ..."

    def read(self) -> list[Record]:
        folder = self.find("photos")
        records = [
            Record(path.relative_to(folder).as_posix(), path, (path.parent.name,))
            for path in find_photos(folder)
        ]
        self.split_source = "by name, 80% / 10% / 10%"
        return split_by_name(records, val_share=0.1, test_share=0.1)
