"""Pairs of two systems' outputs for people to judge, and the tally of their answers.

An answer names the chosen text by its fingerprint, so a ballot holds no key to the systems.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tuwen.errors import UserError, listing, require
from tuwen.storage.files import parse_json, read_json, read_lines
from tuwen.storage.stages import fingerprint

FORMAT_VERSION = 1
NEITHER = "neither"
CRITERIA = {
    "relevance": "Which fits the photos better?",
    "logic": "Which makes more sense, and hangs together better?",
    "richness": "Which is more vivid and varied?",
}


class Pair(NamedTuple):
    id: str
    images: list[Path]
    texts: tuple[str, str]  # the first system's, and the second's


def read_pairs(first: Path, second: Path) -> list[Pair]:
    a, b = _read_outputs(first), _read_outputs(second)
    require(
        a.keys() == b.keys(),
        f"{first} and {second} must describe the same photos, but {len(a.keys() ^ b.keys()):,} are "
        f"in only one:\n{listing(sorted(a.keys() ^ b.keys()), 5)}",
    )
    return [Pair(key, a[key][0], (a[key][1], b[key][1])) for key in sorted(a)]


def _read_outputs(path: Path) -> dict[str, tuple[list[Path], str]]:
    """By the photos' file names, which do not depend on where a dataset was kept."""
    file, outputs = path / "predictions.jsonl" if path.is_dir() else path, {}
    for place, line in read_lines(file):
        entry = parse_json(line, place)
        try:
            images = [Path(name) for name in entry.get("images") or [entry["image"]]]
            text = " ".join(entry["story" if "story" in entry else "caption"].split())
        except (KeyError, TypeError, AttributeError):
            raise UserError(
                f'{place} needs "image" and "caption", or "images" and "story".'
            ) from None
        key = "+".join(f"{image.parent.name}/{image.name}" for image in images)
        require(key not in outputs, f"{place}: {key} is described twice.")
        outputs[key] = ([p if p.exists() else file.parent / p for p in images], text)
    require(outputs, f"{file} is empty.")
    return outputs


def tally(pairs: Sequence[Pair], files: Sequence[Path]) -> dict[str, Any]:
    """For each criterion, how many answers prefer A, B or neither. A file is one judge's."""
    texts = {fingerprint(pair.id): [fingerprint(text) for text in pair.texts] for pair in pairs}
    counts = {criterion: Counter({"a": 0, "b": 0, NEITHER: 0}) for criterion in CRITERIA}
    judges: dict[str, Path] = {}
    for file in files:
        saved = read_json(file)
        try:
            require(saved["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
            earlier = judges.get(saved["judge"])
            require(
                not earlier, f"{earlier} and {file} are both {saved['judge']}'s. Give the latest."
            )
            judges[saved["judge"]] = file
            for answer in saved["answers"]:
                a, b = texts.get(answer["pair"], [NEITHER, NEITHER])
                require(
                    sorted(answer["texts"]) == sorted([a, b]),
                    f"{file} judges other outputs than these two.",
                )
                sides = {
                    NEITHER: NEITHER,
                    a: "a" if a != b else NEITHER,
                    b: "b" if a != b else NEITHER,
                }
                for criterion, choice in answer["choices"].items():
                    counts[criterion][sides[choice]] += 1
        except (KeyError, TypeError, AttributeError):
            raise UserError(f"{file} is not a file of answers that a ballot saved.") from None
    require(any(count.total() for count in counts.values()), "These files hold no answers.")
    return {
        "judges": len(judges),
        **{criterion: dict(count) for criterion, count in counts.items()},
    }
