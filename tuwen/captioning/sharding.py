"""Writing one shard's file of captions, and joining the shards' files into one."""

import os
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from tuwen.captioning.journal import Journal, journal_of
from tuwen.captioning.outputs import LAYOUTS, write_captions
from tuwen.console import note
from tuwen.data.caption_files import read_whole_rows
from tuwen.data.shards import Shard, ShardRecord, portable_names, shards_of
from tuwen.errors import require
from tuwen.storage.files import require_suffix, write_text
from tuwen.storage.stages import fingerprint


@dataclass(frozen=True)
class ShardOutput:
    file: Path
    record: ShardRecord

    @classmethod
    def of(cls, whole: Path, shard: Shard, all_photos: Sequence[Path], command: str) -> Self:
        """`command` is a fingerprint of the model and settings, the same on any machine."""
        require(
            not os.path.lexists(whole),
            f"{whole} exists, and would be read in place of its shards. Name another with --out.",
        )
        for other, file in shards_of(whole):
            require(
                other.count == shard.count,
                f"{file} is one of {other.count} shards, not {shard.count}. Delete those, or name "
                "another file with --out.",
            )
        photos = fingerprint(sorted(portable_names(all_photos)))
        return cls(shard.file_of(whole), ShardRecord(command, photos))

    def is_done(self) -> bool:
        """So a whole array may be submitted again, and only what is left will run."""
        finished = replace(self.record, is_finished=True)
        return self.file.exists() and ShardRecord.of(self.file) == finished

    @contextmanager
    def journal(
        self, photos: Sequence[Path], identity: str, overwrite: bool, unreadable: Sized
    ) -> Iterator[Journal]:
        """`unreadable` is counted at the end."""
        with journal_of(self.file, photos, identity, overwrite) as journal:
            try:
                yield journal
            finally:
                if journal.done:  # before the journal writes them, in case of a kill in between
                    self.record.write(self.file)
        if not photos:  # so that it does not count as missing
            write_captions(self.file, [])
        if journal.done or not photos:
            replace(self.record, is_finished=True, unreadable=len(unreadable)).write(self.file)


def join_shards(whole: Path, encoding: str = "utf-8") -> None:
    """Every row, with any corrections and further columns that it has gained."""
    suffix = require_suffix(whole, "tuwen data join", LAYOUTS)
    require(shards_of(whole), f"{whole} has no shards. Give the --out of `tuwen caption --shard`.")
    require(not os.path.lexists(whole), f"{whole} exists already. Delete it to join them again.")
    rows = read_whole_rows(whole, encoding)
    write_text(whole, LAYOUTS[suffix](rows), replace=False)
    note(f"Joined {len(rows):,} rows.")
