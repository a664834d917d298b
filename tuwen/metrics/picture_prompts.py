"""Any system's pictures with their prompts: from a file of captions, or from the pictures' own."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

from PIL import Image

from tuwen.console import note
from tuwen.data.caption_files import JSON_LINES, read_caption_file
from tuwen.data.fields import Named
from tuwen.data.photo_folder import side_captions
from tuwen.data.records import Row
from tuwen.data.tables import NoHeaderError
from tuwen.data.workbooks import WORKBOOKS
from tuwen.errors import UserError, listing, require
from tuwen.metrics.pairing import locate_photos
from tuwen.storage.files import read_lines
from tuwen.vision.photos import BadPhotoError, find_photos, inspect_photos

PROMPT_FIELDS = ["prompt", "prompts", "提示词"]
TABLES = (".csv", ".tsv", ".json", ".parquet", *JSON_LINES, *WORKBOOKS)
USUAL_NAMES = ("prompts", "captions", "metadata", "annotations", "predictions")
LAYOUTS = (
    "Give them in prompts.csv or prompts.jsonl (fields image and prompt), in a .txt beside each "
    "picture, or, for pictures that are numbered, on the lines of prompts.txt."
)
# The web UI of Stable Diffusion stores the prompt, and then its other settings.
_WEB_UI = re.compile(r"(.*?)\n(?:Negative prompt:|Steps: \d)", re.DOTALL)
_MARKS = ("cut", "partly_cut", "blanked")  # which `tuwen draw` stores in a PNG


class PromptedPicture(NamedTuple):
    path: Path
    prompt: str
    fingerprint: str  # of the file's bytes
    size: tuple[int, int]
    facts: Mapping[str, object]  # its seed and marks, if `tuwen draw` wrote it


class _Header(NamedTuple):
    size: tuple[int, int]
    texts: dict[str, str]


def read_prompted_pictures(
    path: Path, encoding: str = "utf-8", fields: Named | None = None
) -> list[PromptedPicture]:
    """`path` is their folder, a run's folder, or the file that lists them.

    They are ordered by seed and then by content, so no name or order of rows changes a score.
    """
    require(path.exists(), f"{path} does not exist. Give a folder of pictures with their prompts.")
    prompts = (
        _in_folder(path, encoding, fields) if path.is_dir() else _in_file(path, encoding, fields)
    )
    pictures, between = [], []
    for fingerprint, file in checked_pictures([*prompts]):
        size, texts = _header(file)
        facts: dict[str, object] = {mark: texts[mark] for mark in _MARKS if mark in texts}
        if texts.get("seed", "").isdecimal():
            facts["seed"] = int(texts["seed"])
        if "towards" in texts:
            between.append(file)
        else:
            pictures.append(PromptedPicture(file, prompts[file], fingerprint, size, facts))
    _leave_out(between, "are interpolations between two prompts")
    require(pictures, f"{path} has no picture of a single prompt.")
    return sorted(pictures, key=lambda p: (p.facts.get("seed", math.inf), p.fingerprint, p.prompt))


def prompt_key(prompt: str) -> str:
    """The same whatever the letter case, the spacing and the width of the letters."""
    return " ".join(normalize("NFKC", prompt).casefold().split())


def by_prompt(pictures: Iterable[PromptedPicture]) -> dict[str, list[PromptedPicture]]:
    groups: dict[str, list[PromptedPicture]] = {}
    for picture in pictures:
        groups.setdefault(prompt_key(picture.prompt), []).append(picture)
    return groups


def pictures_in(folder: Path) -> list[Path]:
    paths = find_photos(folder)
    if sheets := [path for path in paths if re.fullmatch(r"sheet(-\d+)?\.png", path.name)]:
        note(f"The contact sheets of `tuwen draw` are left out:\n{listing(sheets)}")
    return [path for path in paths if path not in sheets]


def checked_pictures(paths: Sequence[Path]) -> list[tuple[str, Path]]:
    """In the order of their fingerprints, so that their names do not change a score."""
    findings = inspect_photos(paths)
    bad = [finding for finding in findings if isinstance(finding, BadPhotoError)]
    require(not bad, f"{len(bad):,} pictures are broken:\n{listing(bad)}\nRepair or remove them.")
    return sorted(zip(map(str, findings), paths, strict=True))


def _in_folder(folder: Path, encoding: str, fields: Named | None) -> dict[Path, str]:
    if (folder / "predictions.jsonl").is_file() and (folder / "pictures").is_dir():  # a run
        return _in_file(folder / "predictions.jsonl", "utf-8", fields, folder / "pictures")
    files = sorted(
        file
        for file in folder.glob("[!.~]*")  # Excel keeps ~$name beside an open workbook
        if file.suffix.lower() in TABLES or _is_list(file)
    )
    usual = [f for f in files if f.stem.lower() in USUAL_NAMES and f.suffix.lower() in TABLES]
    prompts, chosen = {} if usual or fields else _beside_or_within(folder, encoding), None
    if not prompts:
        candidates = usual or [*filter(_is_list, files)] or files
        require(candidates, f"{folder} has no prompts for its pictures. {LAYOUTS}")
        require(
            len(candidates) == 1,
            f"Several files may hold the prompts:\n{listing(candidates)}\nGive one of them in "
            "place of the folder.",
        )
        prompts = _in_file(chosen := candidates[0], encoding, fields, folder)
    if unread := [file for file in files if file != chosen]:
        note(
            f"These files are not read:\n{listing(unread, 5)}\n"
            "To use one, give it in place of the folder."
        )
    return prompts


def _is_list(file: Path) -> bool:
    return file.stem.lower() in USUAL_NAMES and file.suffix.lower() == ".txt"


def _beside_or_within(folder: Path, encoding: str) -> dict[Path, str]:
    """From a text file beside each picture, or else from the pictures' metadata."""
    beside = {folder / name: rows for name, rows in side_captions(folder, encoding) if rows}
    prompts = _one_each((file, row) for file, rows in beside.items() for row in rows)
    if not prompts:
        paths = (path for _, path in checked_pictures(find_photos(folder)))
        prompts = {path: text for path in paths if (text := _own_prompt(_header(path).texts))}
        if prompts:
            note(f"{folder}: {len(prompts):,} pictures have their prompts in their metadata.")
    if prompts:
        _account_for_others(folder, prompts)
    return prompts


def _own_prompt(texts: Mapping[str, str]) -> str:
    """ComfyUI's `prompt` is its whole graph, and has no `seed` beside it."""
    settings = _WEB_UI.match(texts.get("parameters", ""))
    own = texts.get("prompt", "") if "seed" in texts else ""
    return " ".join((own or (settings[1] if settings else "")).split())


def _header(path: Path) -> _Header:
    with Image.open(path) as image:
        texts = {str(key): text for key, text in image.info.items() if isinstance(text, str)}
        return _Header(image.size, texts)


def _in_file(
    file: Path, encoding: str, fields: Named | None, folder: Path | None = None
) -> dict[Path, str]:
    """With a `folder`, the pictures are those in it, wherever they were when they were listed."""
    try:
        reading = read_caption_file(file, encoding, fields, unpack=True, texts=PROMPT_FIELDS)
    except NoHeaderError:
        if file.suffix.lower() != ".txt":
            raise
        return _by_number(file, encoding)
    reading.announce()
    places = _locate([row.image for row in reading.rows if not row.stored], file, folder)
    prompts = _one_each((Path(r.stored) if r.stored else places[r.image], r) for r in reading.rows)
    if repeats := len(reading.rows) - len(prompts):
        note(f"{repeats:,} rows repeat an earlier one, and count once.")
    if folder:
        _account_for_others(folder, prompts)
    return prompts


def _locate(names: Sequence[str], file: Path, folder: Path | None) -> dict[str, Path]:
    """`tuwen draw --json` names pictures from the working folder, which may since have changed."""
    distinct = dict.fromkeys(names)
    uses = Counter(PureWindowsPath(name).name for name in distinct)

    def places(name: str) -> Iterator[Path]:
        given, own = Path(name.replace("\\", "/")), PureWindowsPath(name).name
        if not (folder and given.is_absolute()):
            yield file.parent / given
        if uses[own] == 1:
            yield (folder or file.parent) / own
        if not folder or given.is_relative_to(folder.absolute()):
            yield given

    nearest = {name: next(filter(os.path.isfile, places(name)), None) for name in distinct}
    found = {name: path for name, path in nearest.items() if path}
    if others := [name for name in distinct if name not in found]:
        found |= locate_photos(others, folder or file.parent)
    missing = [name for name in others if name not in found]
    require(
        not missing,
        f"{len(missing):,} pictures that {file} lists are not in {folder or file.parent}:\n"
        f"{listing(missing, 5)}\nPut them there, or remove their rows.",
    )
    return found


def _by_number(file: Path, encoding: str) -> dict[Path, str]:
    """Line n of the file is the prompt of the picture with the nth number."""
    lines, paths = [*read_lines(file, encoding)], pictures_in(file.parent)
    numbers = {path: re.findall(r"\d+", path.stem) for path in paths}
    by_number = {int(found[0]): path for path, found in numbers.items() if len(found) == 1}
    first = min(by_number, default=0)
    require(
        first in (0, 1)
        and len(paths) == len(lines)
        and sorted(by_number) == [*range(first, first + len(lines))],
        f"{file} names no pictures, so its {len(lines):,} prompts need as many pictures that are "
        f"numbered from 0 or 1, such as 0.png. Its folder has {len(paths):,} pictures, with "
        f"{len(by_number):,} different numbers from {first:,} to {max(by_number, default=0):,}. "
        + LAYOUTS,
    )
    note(f"{file}: {len(lines):,} prompts, of the pictures in the order of their numbers.")
    return {by_number[n]: " ".join(line.split()) for n, (_, line) in enumerate(lines, first)}


def _one_each(rows: Iterable[tuple[Path, Row]]) -> dict[Path, str]:
    prompts: dict[Path, str] = {}
    for path, row in rows:
        prompt = " ".join(row.caption.split())
        require(prompt, f"{row.place}: {row.image} has an empty prompt. Fill or remove it.")
        if prompts.setdefault(path, prompt) != prompt:
            raise UserError(
                f"{row.place}: {row.image} has a second prompt. Give it the one that it was drawn "
                "from, on one line. --candidate-field caption=NAME chooses among a table's fields."
            )
    return prompts


def _account_for_others(folder: Path, prompts: Mapping[Path, str]) -> None:
    listed = {path.resolve() for path in prompts}
    others = [path for path in pictures_in(folder) if path.resolve() not in listed]
    _leave_out(others, "have no prompt")


def _leave_out(paths: Sequence[Path], reason: str) -> None:
    if paths:
        note(f"{len(paths):,} pictures {reason}, and are left out:\n{listing(paths, 5)}")
