"""Dividing photos among commands, and finding all the files of captions that those wrote.

The shards of `captions.csv` are `captions.shard-01-of-16.csv` and so on. Beside each is a hidden
record of the command that wrote it.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self
from unicodedata import normalize

from tuwen.console import note
from tuwen.errors import UserError, listing, require
from tuwen.storage.files import read_json, write_json
from tuwen.storage.stages import fingerprint

MAX_SHARDS = 100_000
_NAME = re.compile(r"(?P<stem>.+)\.shard-(?P<number>\d+)-of-(?P<count>\d{1,5}|100000)", re.I)


@dataclass(frozen=True, order=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)):
            raise UserError(f"--shard is of the form 3/16, the third of 16, and not {text!r}.")
        number, count = map(int, match.groups())
        require(1 <= count <= MAX_SHARDS, f"There may be 1 to {MAX_SHARDS:,} shards, not {count}.")
        require(
            1 <= number <= count,
            f"--shard goes from 1/{count} to {count}/{count}. For SLURM, use --array=1-{count}.",
        )
        return cls(number, count)

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def select(self, photos: Sequence[Path]) -> list[Path]:
        """By a hash, so that a photo which is added or deleted meanwhile moves no other."""
        hashes = (int(fingerprint(name), 16) for name in portable_names(photos))
        own = (each % self.count == self.number - 1 for each in hashes)
        return [photo for photo, is_own in zip(photos, own, strict=True) if is_own]

    def file_of(self, whole: Path) -> Path:
        number = str(self.number).zfill(len(str(self.count)))
        return whole.with_stem(f"{whole.stem}.shard-{number}-of-{self.count}")


def portable_names(photos: Sequence[Path]) -> list[str]:
    """From the photos' common folder, which each machine may have in another place."""
    paths = [Path(os.path.abspath(photo)).parts for photo in photos]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    depth = len([*takewhile(lambda folders: len(set(folders)) == 1, levels)])
    return [normalize("NFC", "/".join(parts[depth:])) for parts in paths]


@dataclass(frozen=True)
class ShardRecord:
    command: str  # a fingerprint of the model and the settings
    photos: str  # and one of all the shards' photos' names
    is_finished: bool = False
    unreadable: int = 0

    @classmethod
    def of(cls, shard_file: Path) -> Self | None:
        """None if it was not copied with the shard."""
        if not (file := _record_file(shard_file)).exists():
            return None
        try:
            return cls(**read_json(file))
        except TypeError:
            raise UserError(f"{file} is not a shard's record. Delete it.") from None

    def write(self, shard_file: Path) -> None:
        write_json(_record_file(shard_file), asdict(self))


def whole_of(file: Path) -> Path:
    """The name that stands for all the shards, given one of them. Any other file is itself."""
    match = _NAME.fullmatch(file.stem)
    return file.with_stem(match["stem"]) if match else file


def shards_of(whole: Path) -> list[tuple[Shard, Path]]:
    """Those that are there, in order."""
    try:
        files = [*whole.parent.iterdir()]
    except OSError:
        return []
    matches = ((_NAME.fullmatch(file.stem), file) for file in files)
    return sorted(
        (Shard(int(match["number"]), int(match["count"])), file)
        for match, file in matches
        if match and whole_of(file).name.lower() == whole.name.lower()
    )


def files_of(path: Path) -> list[Path]:
    """The file itself or, where there is none, its shards. It refuses an incomplete set."""
    if os.path.lexists(path) or not (found := shards_of(path)):
        return [path]
    counts = sorted({shard.count for shard, _ in found})
    require(
        len(counts) == 1,
        f"{path} has shards of {' and of '.join(map(str, counts))}. Keep one set.",
    )
    files: dict[Shard, Path] = {}
    for shard, file in found:
        require(1 <= shard.number <= shard.count, f"{file} is misnamed: shards count from 1.")
        require(files.setdefault(shard, file) == file, f"{files[shard]} and {file} are one shard.")
    records = {shard: ShardRecord.of(file) for shard, file in files.items()}
    every = (Shard(number, counts[0]) for number in range(1, counts[0] + 1))
    faults = {
        "missing": [shard for shard in every if shard not in files],
        "unfinished": [shard for shard, own in records.items() if own and not own.is_finished],
    }
    lists = [f"  {fault}: {_numbers(shards)}\n" for fault, shards in faults.items() if shards]
    require(
        not lists,
        f"{path} needs all its {counts[0]} shards.\n{''.join(lists)}"
        "Run `tuwen caption --shard` again for those.",
    )
    commands: dict[str, list[Shard]] = {}
    for shard, own in records.items():
        if own:
            commands.setdefault(own.command, []).append(shard)
    require(
        len(commands) <= 1,
        f"The shards of {path} are from different models or settings. These go together:\n"
        f"{listing([*map(_numbers, commands.values())])}\n"
        "Caption the wrong ones again, with --overwrite.",
    )
    return [*files.values()]


def warn_of_gaps(path: Path, files: Sequence[Path]) -> None:
    """Of what a reader of `files`, which stand for `path`, does not get."""
    if files == [path]:
        if others := shards_of(path):
            note(f"{path} is read, and not its {len(others):,} shards.")
        elif whole_of(path) != path:
            note(f"{path} is one shard. The name {whole_of(path)} reads them all.")
        return
    records = [*filter(None, map(ShardRecord.of, files))]
    if unreadable := sum(record.unreadable for record in records):
        note(f"Warning: the shards of {path} lack {unreadable:,} photos that could not be read.")
    if len({record.photos for record in records}) > 1:
        note(
            f"Warning: the shards of {path} were not given the same photos, so some may be absent."
        )


def _numbers(shards: Sequence[Shard]) -> str:
    """As `sbatch --array` takes them."""
    runs: list[list[int]] = []
    for shard in shards:
        if runs and runs[-1][-1] == shard.number - 1:
            runs[-1][1:] = [shard.number]
        else:
            runs.append([shard.number])
    return ",".join("-".join(map(str, run)) for run in runs)


def _record_file(shard_file: Path) -> Path:
    return shard_file.with_name(f".{shard_file.name}.record")
