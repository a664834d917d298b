"""A decoder's attention at each word of a finished caption."""

from collections.abc import Sequence

import torch

from tuwen.decoding.decoder import Decoder, Step
from tuwen.text.vocabulary import START
from tuwen.vision.features import Features


@torch.no_grad()
def replay(decoder: Decoder, features: Features, words: Sequence[int]) -> list[Step]:
    """For one photo, the step that predicts each word."""
    memory = decoder.prepare(features)
    state, steps = decoder.start(memory), []
    for previous in torch.tensor([START, *words][:-1], device=features.vector.device):
        steps.append(decoder.step(memory, state, previous[None]))
        state = steps[-1].state
    return steps
