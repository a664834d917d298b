"""Two systems' pictures of the same prompts, as pairs for people to judge."""

from pathlib import Path

from tuwen.console import note
from tuwen.data.fields import Named
from tuwen.errors import listing, require
from tuwen.metrics.judging import Pair
from tuwen.metrics.picture_prompts import PromptedPicture, by_prompt, read_prompted_pictures


def read_picture_pairs(
    first: Path,
    second: Path,
    encoding: str = "utf-8",
    fields: Named | None = None,
    subset: bool = False,
) -> list[Pair]:
    """A prompt's nth picture meets the other system's nth.

    One system may have more prompts than the other, since a run keeps only its first pictures.
    With `subset`, both may have prompts of their own.
    """
    a, b = (by_prompt(read_prompted_pictures(path, encoding, fields)) for path in (first, second))
    shared, alone = sorted(a.keys() & b.keys()), sorted(a.keys() ^ b.keys())
    require(shared, f"{first} and {second} have no prompt in common. Draw the same ones with both.")
    require(
        subset or len(shared) in (len(a), len(b)),
        f"{first} and {second} share {len(shared):,} prompts, and {len(alone):,} are in only one:\n"
        f"{listing(alone, 5)}\nDraw the same ones with both, or add --subset.",
    )
    pairs = [
        _pair(f"{number} {key}", *both)
        for key in shared
        for number, both in enumerate(zip(a[key], b[key], strict=False))
    ]
    for path, groups in ((first, a), (second, b)):
        if left := sum(map(len, groups.values())) - len(pairs):
            note(f"{left:,} pictures of {path} have no partner, and are left out.")
    return pairs


def _pair(name: str, a: PromptedPicture, b: PromptedPicture) -> Pair:
    return Pair(name, [a.path, b.path], (a.fingerprint, b.fingerprint), max(a.prompt, b.prompt))
