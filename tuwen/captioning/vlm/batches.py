"""Batches of photos' inputs, with their captions as the model's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch.utils.data import Dataset

from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.pretrained.answers import AnswerBatch, Answers, answer_limit
from tuwen.pretrained.prompter import blank_photo
from tuwen.pretrained.stages import InputReader


@dataclass
class VLMDataset(Dataset[int]):
    rows: Sequence[tuple[Record, Answers]] = field(repr=False)
    read: InputReader

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, rows: Sequence[int]) -> AnswerBatch:
        records, answers = zip(*(self.rows[row] for row in rows), strict=True)
        names, references = [r.name for r in records], [r.captions for r in records]
        return AnswerBatch(names, references, [*map(self.read, records)], [*answers])


def vlm_datasets(
    model: VLMCaptioner, data: PhotoData, max_tokens: int | None
) -> tuple[dict[str, VLMDataset], int]:
    """Fills the cache of image tokens. Returns the datasets and the count of truncated captions.

    A truncated caption gets no end token, which would teach the model to stop early.
    """
    limit, cause = answer_limit(model.prompter, model.prompter.inputs(blank_photo()), max_tokens)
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
