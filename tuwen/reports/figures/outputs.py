"""A run's test outputs, as its predictions.jsonl and references.json have them."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from tuwen.errors import UserError, listing, require
from tuwen.storage.files import Json, parse_json, read_json, read_lines


class Output(NamedTuple):
    photos: list[Path]  # that it describes; or the picture that was drawn
    text: str | None  # None for a picture
    references: Sequence[str] = ()
    is_cut: bool = False


def read_outputs(run: Path, photos: Path | None = None) -> dict[str, Output]:
    """By the photo's name, the story's id or the prompt. `photos` is where they have moved to."""
    file, of_references = run / "predictions.jsonl", run / "references.json"
    require(file.is_file(), f"{run} has no predictions.jsonl, so there is nothing to show.")
    lines: list[Json] = [parse_json(line, place) for place, line in read_lines(file)]

    def moved(stored: str) -> Path:
        return photos / _file_name(stored) if photos else Path(stored)

    try:
        if not of_references.exists():
            return {
                line["prompt"]: Output([run / "pictures" / _file_name(line["image"])], None)
                for line in reversed(lines)  # a prompt's first picture
            }
        return {
            name: Output(
                [*map(moved, line.get("images") or [line["image"]])],
                line["story" if "story" in line else "caption"],
                references,
                bool(line.get("cut")),
            )
            for line, (name, references) in zip(
                lines, read_json(of_references).items(), strict=True
            )
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"{file} does not hold captions, stories or pictures.") from None


def find_output(name: str, names: Sequence[str]) -> str:
    """A photo may be named by its path, or without its folder."""
    found = [each for each in names if each == name] or [
        each for each in names if _file_name(each) == _file_name(name)
    ]
    require(
        len(found) == 1,
        f"--show {name!r} must name one test photo, story or prompt, such as:\n"
        f"{listing(found or names, 5)}",
    )
    return found[0]


def require_photos(output: Output) -> list[Path]:
    remedy = "If the photos have moved, name their folder with --photos." * bool(output.references)
    for photo in output.photos:
        require(photo.is_file(), f"There is no {photo}. {remedy}".strip())
    return output.photos


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # which splits at either slash
