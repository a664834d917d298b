"""The objects in each photo, from COCO's instance files."""

from collections.abc import Sequence
from pathlib import Path

from tuwen.data.records import Row
from tuwen.errors import UserError, listing, require
from tuwen.metrics.pairing import reference_names
from tuwen.storage.files import read_json, write_json
from tuwen.storage.stages import cached_folder, file_fingerprint, fingerprint


class Instances:
    def __init__(self, files: Sequence[Path]) -> None:
        self.files, self._rows, self._categories = files, list[Row](), dict[str, set[str]]()
        for file in files:
            require(file.is_file(), f"{file} is not a file, such as instances_val2014.json.")
            for number, name, categories in _read(file):
                self._rows.append(Row(name, "", str(file), id=number))
                self._categories[name] = set(categories)

    def categories(self, names: Sequence[str]) -> list[set[str]]:
        """A photo is named by its file or its id."""
        place = " or ".join(map(str, self.files))
        found = reference_names([Row(name, "", place) for name in names], self._rows)
        unknown = [name for name in found if name not in self._categories]
        require(
            not unknown,
            f"{len(unknown):,} photos are not in {place}:\n{listing(unknown, 3)}\n"
            "Add the instance file that has them.",
        )
        return [self._categories[name] for name in found]

    def fingerprint(self, names: Sequence[str]) -> str:
        return fingerprint(sorted(map(sorted, self.categories(names))))


def _read(file: Path) -> list[tuple[str, str, list[str]]]:
    """Each photo's id, name and categories. Cached, since the file is mostly polygons."""

    def build(folder: Path) -> None:
        document = read_json(file)
        try:
            named = {
                each["id"]: str(each["name"]).strip().lower() for each in document["categories"]
            }
            by_id = {image["id"]: set[str]() for image in document["images"]}
            for annotation in document["annotations"]:
                by_id[annotation["image_id"]].add(named[annotation["category_id"]])
            files = {image["id"]: image.get("file_name") for image in document["images"]}
        except (KeyError, TypeError) as error:
            raise UserError(
                f"{file} is not a COCO instance file, with categories, images and annotations "
                f"that have a category_id: it lacks {error}."
            ) from None
        photos = [[str(n), str(files[n] or n), sorted(own)] for n, own in by_id.items()]
        write_json(folder / "objects.json", photos)

    return read_json(cached_folder("instances", file_fingerprint(file), build) / "objects.json")
