"""A dataset once it is checked: every photo readable, and no split empty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuwen.console import note
from tuwen.data.records import Record
from tuwen.errors import listing, require
from tuwen.vision.photos import BadPhotoError, inspect_photos


@dataclass(frozen=True)
class CheckedSplits:
    records: dict[str, list[Record]]
    skipped: dict[str, int]  # missing or broken photos
    also_in_train: dict[str, int]  # held-out photos whose bytes are a training photo's


def check_splits(
    records: Sequence[Record], splits: Sequence[str], skip_bad_files: bool
) -> CheckedSplits:
    records = [record for record in records if record.split in splits]
    good: dict[str, list[Record]] = {split: [] for split in splits}
    bad: dict[str, list[BadPhotoError]] = {split: [] for split in splits}
    for record, finding in zip(records, inspect_photos([r.path for r in records]), strict=True):
        if isinstance(finding, BadPhotoError):
            bad[str(record.split)].append(finding)
        else:
            good[str(record.split)].append(replace(record, fingerprint=finding))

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
            good[split],
            f"The {split} split has no readable photo. Give it some; your own photos are "
            "divided for you if neither a split column nor train/ and test/ folders divide them.",
        )
    skipped = {split: len(bad[split]) for split in splits}
    return CheckedSplits(good, skipped, _report_copies(good))


def _report_copies(records: dict[str, list[Record]]) -> dict[str, int]:
    if "train" not in records:
        return {}
    training = {record.fingerprint: record.name for record in records["train"]}
    counts = {}
    for split in sorted(records.keys() - {"train"}):
        held_out = [record for record in records[split] if record.fingerprint in training]
        if copies := [f"{record.name} = {training[record.fingerprint]}" for record in held_out]:
            note(f"Copies of training photos flatter the {split} scores:\n{listing(copies)}")
        counts[split] = len(copies)
    return counts
