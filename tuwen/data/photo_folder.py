"""Finding the photos that rows name, and the caption files beside photos."""

import filecmp
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from tuwen.console import note
from tuwen.data.records import Row
from tuwen.errors import UserError
from tuwen.storage.files import read_lines
from tuwen.vision.photos import PHOTO_SUFFIXES, find_photos

SIDE_SUFFIXES = (".txt", ".caption")


def located(
    rows: Sequence[Row], folders: Sequence[Path], root: Path, own_folder: Path | None = None
) -> list[Row]:
    """Names each photo by its path from the root, so that two spellings of it are one photo.

    A split's `own_folder` is searched first. In the other folders, a name must be unambiguous.
    """
    folders = [*filter(None, [own_folder]), *folders]
    root, names = Path(os.path.normpath(root)), {row.image for row in rows}

    def resolve(name: str) -> Path:
        # macOS stores accents apart from their letters.
        forms = dict.fromkeys([name, normalize("NFC", name), normalize("NFD", name)])
        places = [Path(os.path.normpath(f / n.replace("\\", "/"))) for n in forms for f in folders]
        found = [place for place in dict.fromkeys(places) if os.path.isfile(place)]
        for other in [] if own_folder and places[0] in found else found[1:]:
            if other.parent != found[0].parent and not filecmp.cmp(found[0], other, shallow=False):
                raise UserError(
                    f"{name} could be {found[0]} or {other}, which differ. Name the photos' "
                    "folder with data.images=FOLDER."
                )
        return next(iter(found), places[0])

    places = {name: resolve(name) for name in names}
    uses = Counter(PureWindowsPath(name).name for name in names)
    elsewhere = [n for n in names if _is_url_or_absolute(n) and not os.path.exists(places[n])]
    moved = {n: resolve(own) for n in elsewhere if uses[own := PureWindowsPath(n).name] == 1}
    if moved := {name: place for name, place in moved.items() if os.path.exists(place)}:
        note(f"{len(moved):,} paths such as {min(moved)} are not here; their file names are.")
    relative = {
        name: (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        for name, path in (places | moved).items()
    }
    return [row._replace(image=relative[row.image]) for row in rows]


def side_captions(folder: Path, encoding: str) -> Iterator[tuple[str, list[Row]]]:
    """Each photo's name and rows: each line of `dog.txt` or `dog.jpg.txt` describes `dog.jpg`."""
    photos = find_photos(folder)
    texts = {
        _normalized(p): p for parent in {photo.parent for photo in photos} for p in parent.iterdir()
    }
    used, unused = Counter[str](), Counter[str]()
    for photo in photos:
        stems, name = (photo, photo.with_suffix("")), photo.relative_to(folder).as_posix()
        wanted = (_normalized(f"{stem}{suffix}") for suffix in SIDE_SUFFIXES for stem in stems)
        files = [texts[each] for each in wanted if each in texts]
        used.update(file.suffix.lower() for file in files[:1])
        unused.update(file.suffix.lower() for file in files[1:])
        lines = read_lines(files[0], encoding) if files else ()
        yield name, [Row(name, caption, place) for place, caption in lines]
    if used:
        text, rest = (", ".join(f"{n:,} {kind}" for kind, n in of.items()) for of in (used, unused))
        rest = rest and f"; not used: {rest}"
        note(f"{folder}: a file beside each photo (text: {text}{rest}).")


def unlisted_neighbours(photos: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The unlisted photos in these photos' folders, and the listed ones' caption files."""
    listed: dict[Path, set[str]] = {}
    for photo in photos:
        listed.setdefault(photo.parent, set()).add(_normalized(photo.name))
    others, texts = [], []
    for folder, names in listed.items():
        owners = names | {os.path.splitext(name)[0] for name in names}
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            stem, suffix = os.path.splitext(_normalized(name))
            if suffix in SIDE_SUFFIXES and stem in owners:
                texts.append(folder / name)
            elif suffix in PHOTO_SUFFIXES and stem + suffix not in names and name[0] != ".":
                others.append(folder / name)
    return others, texts


def _is_url_or_absolute(name: str) -> bool:
    return "://" in name or bool(PureWindowsPath(name).root)


def _normalized(path: object) -> str:
    return normalize("NFC", str(path)).lower()
