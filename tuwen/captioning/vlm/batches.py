"""Batches of photos' inputs, with their captions as the model's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch.utils.data import Dataset

from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.errors import require_counts
from tuwen.pretrained.answers import Answers
from tuwen.pretrained.prompter import blank_photo
from tuwen.pretrained.stages import InputReader
from tuwen.storage.tensor_cache import Tensors


class VLMBatch(NamedTuple):
    names: list[str]
    references: list[tuple[str, ...]]
    photos: list[Tensors]
    answers: list[Answers]


@dataclass
class VLMDataset(Dataset[int]):
    rows: Sequence[tuple[Record, Answers]] = field(repr=False)
    read: InputReader

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, rows: Sequence[int]) -> VLMBatch:
        records, answers = zip(*(self.rows[row] for row in rows), strict=True)
        names, references = [r.name for r in records], [r.captions for r in records]
        return VLMBatch(names, references, [*map(self.read, records)], [*answers])


def vlm_datasets(
    model: VLMCaptioner, data: PhotoData, max_tokens: int | None
) -> tuple[dict[str, VLMDataset], int]:
    """Fills the cache of image tokens. Returns the datasets and the count of truncated captions.

    A truncated caption gets no end token, which would teach the model to stop early.
    """
    limit = model.prompter.free_positions(model.prompter.inputs(blank_photo()))
    cause = f"the {limit:,} tokens that the model has room for"
    if max_tokens is not None:
        require_counts(max_tokens=max_tokens)
        if max_tokens < limit:
            limit, cause = max_tokens, f"model.max_tokens={max_tokens}"
    splits, datasets, cut = data.photos_of(), {}, {}
    read = model.input_reader([record for records in splits.values() for record in records])
    for split in ("train", "val"):
        rows = [(record, model.prompter.answers(record.captions)) for record in splits[split]]
        cut[split] = sum(len(each) > limit for _, answers in rows for each in answers)
        if cut[split]:
            note(f"{cut[split]:,} {split} captions are cut to {cause}.")
        rows = [(record, [each[:limit] for each in answers]) for record, answers in rows]
        if (split, data.batch_unit) == ("train", "caption"):
            rows = [(record, [each]) for record, answers in rows for each in answers]
        datasets[split] = VLMDataset(rows, read)
    return datasets, cut["train"]
