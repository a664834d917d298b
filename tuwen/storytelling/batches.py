"""From photo sequences, once they have been encoded, to batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from tuwen.console import note
from tuwen.data.stories import PhotoSequence
from tuwen.storytelling.inputs import InputBuilder, StoryInputs
from tuwen.storytelling.knowledge.text_concepts import Mentions, TextConcepts
from tuwen.storytelling.networks.bart import PAD, StoryTokens
from tuwen.storytelling.scene import Scene
from tuwen.vision.vectors import Vectors


class StoryExample(NamedTuple):
    sequence: PhotoSequence
    scenes: Sequence[Scene]
    stories: list[list[int]]
    mentions: Mentions = ()  # in place of scenes, for a training story that has no photos


class StoryBatch(NamedTuple):
    names: list[str]
    references: list[tuple[str, ...]]
    inputs: StoryInputs
    stories: Tensor  # [stories, length]
    owners: Tensor  # [stories]: which of the batch's sequences each story belongs to


@dataclass
class StoryDataset(Dataset[StoryExample]):
    examples: Sequence[StoryExample] = field(repr=False)
    build_inputs: InputBuilder
    vectors: Vectors
    text_concepts: TextConcepts | None = None

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> StoryExample:
        return self.examples[index]

    def add_text_only(
        self, sequences: Sequence[PhotoSequence], source: TextConcepts, max_tokens: int
    ) -> None:
        """Their concepts are drawn anew for each batch."""
        pairs = [(sequence, story) for sequence in sequences for story in sequence.stories]
        mentions, tokens = source.mentions([story for _, story in pairs]), self.build_inputs.tokens
        more = [
            StoryExample(sequence, (), [tokens.encode_story(story, max_tokens)], words)
            for (sequence, story), words in zip(pairs, mentions, strict=True)
        ]
        self.examples, self.text_concepts = [*self.examples, *more], source

    def collate(self, examples: Sequence[StoryExample]) -> StoryBatch:
        stories = [torch.tensor(story) for example in examples for story in example.stories]
        return StoryBatch(
            names=[example.sequence.id for example in examples],
            references=[example.sequence.references for example in examples],
            inputs=self.build_inputs([*map(self._scenes, examples)], self.vectors),
            stories=pad_sequence(stories, batch_first=True, padding_value=PAD),
            owners=torch.repeat_interleave(torch.tensor([len(e.stories) for e in examples])),
        )

    def _scenes(self, example: StoryExample) -> Sequence[Scene]:
        if example.mentions and self.text_concepts:
            return self.text_concepts.scenes(example.mentions)
        return example.scenes


def story_datasets(
    sequences: Sequence[PhotoSequence],
    scenes: Sequence[Sequence[Scene]],
    vectors: Vectors,
    inputs: InputBuilder,
    max_photos: int,
    max_tokens: int,
) -> dict[str, StoryDataset]:
    """Validation cuts a story that has more photos than any in training."""
    examples: dict[str, list[StoryExample]] = {"train": [], "val": []}
    for sequence, own in zip(sequences, scenes, strict=True):
        stories = [inputs.tokens.encode_story(s[:max_photos], max_tokens) for s in sequence.stories]
        for group in [[story] for story in stories] if sequence.split == "train" else [stories]:
            examples[str(sequence.split)].append(StoryExample(sequence, own[:max_photos], group))
    return {split: StoryDataset(each, inputs, vectors) for split, each in examples.items()}


def count_cut(sequences: Sequence[PhotoSequence], tokens: StoryTokens, max_tokens: int) -> int:
    """Counts the training sentences that are truncated, and reports them."""
    sentences = (text for sequence in sequences for story in sequence.stories for text in story)
    if count := sum(len(tokens.encode(f" {text}")) > max_tokens for text in sentences):
        note(f"{count:,} training sentences are cut to text.max_words={max_tokens} tokens.")
    return count
