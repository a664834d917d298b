"""From photo sequences, once they have been encoded, to batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from tuwen.data.stories import PhotoSequence
from tuwen.storytelling.inputs import InputBuilder, StoryInputs
from tuwen.storytelling.networks.bart import PAD
from tuwen.storytelling.scene import Scene
from tuwen.vision.vectors import Vectors


class StoryExample(NamedTuple):
    sequence: PhotoSequence
    scenes: Sequence[Scene]
    stories: list[list[int]]


class StoryBatch(NamedTuple):
    names: list[str]
    references: list[tuple[str, ...]]
    inputs: StoryInputs
    stories: Tensor  # [stories, length]
    owners: Tensor  # [stories]: which of the batch's sequences each tells of


@dataclass
class StoryDataset(Dataset[StoryExample]):
    examples: Sequence[StoryExample] = field(repr=False)
    build_inputs: InputBuilder
    vectors: Vectors

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> StoryExample:
        return self.examples[index]

    def collate(self, examples: Sequence[StoryExample]) -> StoryBatch:
        stories = [torch.tensor(story) for example in examples for story in example.stories]
        return StoryBatch(
            names=[example.sequence.id for example in examples],
            references=[example.sequence.references for example in examples],
            inputs=self.build_inputs([example.scenes for example in examples], self.vectors),
            stories=pad_sequence(stories, batch_first=True, padding_value=PAD),
            owners=torch.repeat_interleave(torch.tensor([len(e.stories) for e in examples])),
        )
