"""A dataset once it is checked: every photo readable, and no split empty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuwen.console import note
from tuwen.data.records import Record
from tuwen.errors import listing, require
from tuwen.vision.photos import BadPhotoError, inspections


@dataclass(frozen=True)
class CheckedSplits:
    records: dict[str, list[Record]]
    skipped: dict[str, int]  # missing or broken photos


def check_splits(
    records: Sequence[Record],
    splits: Sequence[str],
    skip_bad_files: bool,
    may_be_empty: Sequence[str] = (),
) -> CheckedSplits:
    records = [record for record in records if record.split in splits]
    good: dict[str, list[Record]] = {split: [] for split in splits}
    bad: dict[str, list[BadPhotoError]] = {split: [] for split in splits}
    for record, finding in zip(records, inspections([r.path for r in records]), strict=True):
        if isinstance(finding, BadPhotoError):
            bad[str(record.split)].append(finding)
        else:
            good[str(record.split)].append(replace(record, **finding._asdict()))

    if faults := [fault for split in splits for fault in bad[split]]:
        summary = f"{len(faults):,} of {len(records):,} photos are missing or broken:\n"
        require(
            skip_bad_files,
            f"{summary}{listing(faults, 20)}\n"
            "Repair them, or leave them out with data.bad_files=skip.",
        )
        note(f"{summary}{listing(faults)}\nThey are left out.")
    for split in splits:
        require(
            good[split] or split in may_be_empty,
            f"The {split} split has no readable photo. Give it some; your own photos are "
            "divided for you if neither a split column nor train/ and test/ folders divide them.",
        )
    return CheckedSplits(good, skipped={split: len(bad[split]) for split in splits})
