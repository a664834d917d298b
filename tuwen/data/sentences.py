"""A text file of training sentences that have no photos."""

from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from tuwen.console import note
from tuwen.data.records import Record, require_short
from tuwen.errors import require
from tuwen.storage.files import read_lines


def read_sentences(file: Path, encoding: str, references: Iterable[str]) -> list[Record]:
    """One on each line. Those among the held-out `references` would flatter the scores."""
    require(
        file.suffix.lower() in (".txt", ""),
        f"data.sentences is a .txt with a sentence on each line, and {file.name} is not. For a "
        "table whose photos are missing, use data.text_only=true data.bad_files=skip.",
    )
    lines = {
        place: normalize("NFC", " ".join(require_short(line, place).split()))
        for place, line in read_lines(file, encoding)
    }
    held_out = {"", *map(_letters, references)}
    kept = {place: text for place, text in lines.items() if _letters(text) not in held_out}
    require(kept, f"{file} has no sentence to train on. Write one on each line.")
    summary = f"{file}: {len(kept):,} sentences without photos."
    if left_out := len(lines) - len(kept):
        summary += (
            f" Left out, as validation or test references or for having no word: {left_out:,}."
        )
    note(summary)
    return [Record(place, file, (text,), "train") for place, text in kept.items()]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
