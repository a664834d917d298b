"""Pairs of two systems' outputs for people to judge, and the tally of their answers.

An answer names the chosen text by its fingerprint, so the ballot (the page that judges
fill in) does not reveal which system wrote it.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tuwen.data.caption_files import JSON_LINES, read_captions
from tuwen.data.records import Row
from tuwen.data.shards import files_of
from tuwen.errors import UserError, listing, require
from tuwen.metrics.file_pairs import is_our_output
from tuwen.metrics.pairing import locate_photos, reference_names
from tuwen.storage.files import Json, parse_json, read_json, read_lines
from tuwen.storage.stages import fingerprint

FORMAT_VERSION = 1
NEITHER = "neither"
CRITERIA = {
    "relevance": "Which fits the photos better?",
    "logic": "Which makes more sense, and hangs together better?",
    "richness": "Which is more vivid and varied?",
}
PICTURE_CRITERIA = {
    "relevance": "Which fits the prompt better?",
    "quality": "Which is more convincing, with fewer flaws?",
}


class Pair(NamedTuple):
    id: str
    images: list[Path]
    texts: tuple[str, str]  # the first system's, and the second's; for pictures, fingerprints
    prompt: str | None = None  # if `images` are the two systems' pictures of it

    @property
    def criteria(self) -> dict[str, str]:
        return PICTURE_CRITERIA if self.prompt else CRITERIA

    @property
    def is_identical(self) -> bool:
        return self.texts[0] == self.texts[1]


class _Output(NamedTuple):
    row: Row
    images: list[Path]


class _Answer(NamedTuple):
    file: Path
    judge: str  # as they typed it
    ballot: str
    pair: str
    criterion: str
    side: str  # a, b or neither


def read_pairs(
    first: Path, second: Path, photos: Path | None = None, encoding: str = "utf-8"
) -> list[Pair]:
    """`photos` is the folder that holds them, for files that give only their names or ids."""
    a, b = _read_outputs(first, encoding), _read_outputs(second, encoding)
    rows = [[output.row for output in outputs.values()] for outputs in (b, a)]
    partners = dict(zip(reference_names(*rows), b.values(), strict=True))
    unpaired = sorted(a.keys() ^ partners.keys())
    require(
        not unpaired and len(a) == len(b),
        f"{first} and {second} must describe the same photos, once each, but {len(unpaired):,} are "
        f"in only one:\n{listing(unpaired, 5)}",
    )
    located = locate_photos(list(a), photos) if photos else {}

    def pair(own: _Output, other: _Output) -> Pair:
        images = own.images if own.images[0].is_file() else other.images
        images = [located[own.row.image]] if own.row.image in located else images
        name = max(own.row.image, other.row.image)  # the same whichever file is given first
        return Pair(name, images, (own.row.caption, other.row.caption))

    return [pair(a[key], partners[key]) for key in sorted(a)]


def _read_outputs(path: Path, encoding: str) -> dict[str, _Output]:
    """Keyed by each photo's folder and name, which do not depend on the dataset's location."""
    file, outputs = path / "predictions.jsonl" if path.is_dir() else path, {}
    own = "utf-8" if is_our_output(file) else encoding
    given = [*_read_stories(files_of(file)[0], own)]
    given = given or [([row.image], row) for row in read_captions(file, own)]
    for names, row in given:
        images = [Path(name) for name in names]
        key = "+".join("/".join(image.parts[-2:]) for image in images)
        require(key not in outputs, f"{row.place}: {key} is described twice.")
        outputs[key] = _Output(
            row._replace(image=key, caption=" ".join(row.caption.split())),
            [image if image.exists() else file.parent / image for image in images],
        )
    return outputs


def _read_stories(file: Path, encoding: str) -> Iterator[tuple[list[str], Row]]:
    """Yields nothing for a file of captions."""
    lines = read_lines(file, encoding) if file.suffix.lower() in JSON_LINES else ()
    for number, (place, line) in enumerate(lines):
        match parse_json(line, place):
            case {"images": [_, *_] as images, "story": str(story)}:
                yield [*map(str, images)], Row("", story, place)
            case {"image": _, "prompt": _, "seed": _} as own if "caption" not in own:
                raise UserError(f"{file} lists drawn pictures. Add --images to compare those.")
            case _ if number:
                raise UserError(f'{place} needs "images" and "story", as the first line has.')
            case _:
                return


def tally(pairs: Sequence[Pair], files: Sequence[Path]) -> Json:
    """For each criterion, how many answers prefer A, B or neither.

    A judge has one vote on a question, however many of their files or ballots hold it, and none
    if their ballots contradict each other. Pairs of identical texts are counted apart.
    """
    by_fingerprint = {
        fingerprint(name): pair
        for pair in pairs
        for name in (pair.id, f"/{pair.id}")  # as earlier ballots named a photo with no folder
    }
    votes: dict[tuple[str, str, str], list[_Answer]] = defaultdict(list)
    for file in files:
        for answer in _read_answers(file, by_fingerprint):
            earlier = votes[_judge_key(answer.judge), answer.pair, answer.criterion]
            for other in earlier:
                require(
                    other.ballot != answer.ballot or other.side == answer.side,
                    f"{other.file} and {file} are both {other.judge}'s answers to one ballot, and "
                    'they differ. Give the latest. If these are two people, change "judge" in one.',
                )
            earlier.append(answer)
    require(votes, "These files hold no answers.")
    counts = {criterion: {"a": 0, "b": 0, NEITHER: 0} for criterion in pairs[0].criteria}
    repeats = Counter[str]()
    for first, *others in votes.values():
        if any(other.side != first.side for other in others):
            repeats["contradicted"] += 1
            continue
        counts[first.criterion][first.side] += 1
        if others:
            repeats["repeated"] += 1
    return {
        "judges": len({judge for judge, _, _ in votes}),
        "pairs": len(pairs),
        "identical": sum(pair.is_identical for pair in pairs),
        **repeats,
        **counts,
    }


def _judge_key(name: str) -> str:
    """The same whatever the letter case, the spacing and the width of the letters."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _read_answers(file: Path, pairs: Mapping[str, Pair]) -> Iterator[_Answer]:
    """Skips the answers about pairs of identical texts."""
    saved, not_answers = read_json(file), f"{file} is not a file of answers that a ballot saved."
    try:
        require(saved["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
        judge, ballot = saved["judge"].strip(), saved.get("ballot", "")
        for answer in saved["answers"]:
            pair = pairs.get(answer["pair"])
            if not pair or sorted(answer["texts"]) != sorted(map(fingerprint, pair.texts)):
                raise UserError(f"{file} judges other outputs than these two.")
            a, b = map(fingerprint, pair.texts)
            sides = {NEITHER: NEITHER, a: "a", b: "b"}
            for criterion, choice in answer["choices"].items() if a != b else ():
                require(criterion in pair.criteria, not_answers)
                yield _Answer(file, judge, ballot, pair.id, criterion, sides[choice])
    except (KeyError, TypeError, AttributeError):
        raise UserError(not_answers) from None
