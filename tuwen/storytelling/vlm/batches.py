"""Batches of albums' inputs, with their stories as the model's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch.utils.data import Dataset

from tuwen.console import note
from tuwen.data.stories import PhotoSequence
from tuwen.pretrained.answers import AnswerBatch, Answers, answer_limit
from tuwen.storytelling.prose import as_prose_if_tokenised
from tuwen.storytelling.vlm.albums import AlbumPhoto, AlbumReader
from tuwen.storytelling.vlm.decoder import NumberedLines
from tuwen.storytelling.vlm.storyteller import VLMStoryteller


class AlbumExample(NamedTuple):
    sequence: PhotoSequence
    album: Sequence[AlbumPhoto]
    answers: Answers


@dataclass
class AlbumDataset(Dataset[int]):
    examples: Sequence[AlbumExample] = field(repr=False)
    read: AlbumReader

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, rows: Sequence[int]) -> AnswerBatch:
        sequences, albums, answers = zip(*(self.examples[row] for row in rows), strict=True)
        names, references = [s.id for s in sequences], [s.references for s in sequences]
        return AnswerBatch(names, references, [*map(self.read, albums)], [*answers])


def album_datasets(
    model: VLMStoryteller,
    training: Sequence[PhotoSequence],
    validation: Sequence[PhotoSequence],
    max_tokens: int | None,
    prose: bool,
) -> tuple[dict[str, AlbumDataset], int]:
    """Fills the caches. Returns the datasets and the count of truncated training stories."""
    sequences, lines = [*training, *validation], NumberedLines(model.prompter)
    photos = [photo for sequence in sequences for photo in sequence.photos if photo.fingerprint]
    read = model.album_reader(photos)
    written = model.describe([photo for photo in photos if not photo.captions])
    longest = max(sequences, key=lambda sequence: len(sequence.photos))
    limit, cause = answer_limit(
        model.prompter, read(model.album_of(longest.photos, written)), max_tokens
    )

    def answers(sequence: PhotoSequence) -> list[list[int]]:
        rewrite = as_prose_if_tokenised if prose else str
        return [lines.answer([*map(rewrite, story)]) for story in sequence.stories]

    stories = [(s, n, answer) for s in training for n, answer in enumerate(answers(s))]
    if cut := sum(len(answer) > limit for *_, answer in stories):
        note(f"{cut:,} training stories are cut to {cause}.")
    # The stories of one sequence read different descriptions of its photos.
    train = [
        AlbumExample(s, model.album_of(s.photos, written, n), [a[:limit]]) for s, n, a in stories
    ]
    val = [
        AlbumExample(s, model.album_of(s.photos, written), [a[:limit] for a in answers(s)])
        for s in validation
    ]
    return {"train": AlbumDataset(train, read), "val": AlbumDataset(val, read)}, cut
