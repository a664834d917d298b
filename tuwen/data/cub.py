"""The lists of CUB-200-2011, and those that AttnGAN added to it."""

from pathlib import Path

from tuwen.errors import UserError, require
from tuwen.storage.files import read_lines
from tuwen.storage.pickles import read_plain_pickle
from tuwen.vision.photos import Box

BOX_REACH = 0.75  # half a crop's side, as a fraction of the box's longer side, as in AttnGAN
TIGHT_REACH = 0.5  # with no room around the box


def read_pickled_names(path: Path) -> list[str]:
    names = read_plain_pickle(path)
    require(
        isinstance(names, list) and all(isinstance(name, str) for name in names),
        f"{path} must hold a list of photos' names.",
    )
    return [name.strip() for name in names]  # a checkout on Windows adds carriage returns


def read_boxes(photos_file: Path, boxes_file: Path, encoding: str) -> dict[str, Box]:
    """Left, top, width and height in pixels, by each photo's name without its suffix."""
    names = {}
    for place, line in read_lines(photos_file, encoding):
        require(len(cells := line.split(maxsplit=1)) == 2, f"{place} must be a number and a name.")
        names[cells[0]] = cells[1].rpartition(".")[0]
    boxes = {}
    for place, line in read_lines(boxes_file, encoding):
        try:
            number, left, top, width, height = line.split()
            boxes[names[number]] = tuple(map(float, (left, top, width, height)))
        except (ValueError, KeyError):
            raise UserError(
                f"{place} must be a number from {photos_file.name}, then x, y, width and height."
            ) from None
    return boxes


def crop_around(box: Box, size: tuple[int, int], box_reach: float = BOX_REACH) -> Box:
    """A square around the bird, clipped to the photo."""
    left, top, width, height = box
    x, y, reach = left + width / 2, top + height / 2, box_reach * max(width, height)
    edges = zip((x - reach, y - reach, x + reach, y + reach), size * 2, strict=True)
    return tuple(min(1.0, max(0.0, edge / side)) for edge, side in edges)
