"""Running a decoder on a small random batch, without a trace on it or on the random state."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tuwen.hardware import tf32
from tuwen.text.vocabulary import PAD, SPECIAL_TOKENS, START
from tuwen.vision.features import Features, FeatureShape, RegionSetShape

OWNERS, LENGTHS = [0, 0, 1, 2, 2], [3, 7, 1, 6, 7]  # of each caption: its photo, and its tokens
NEARLY_ZERO = 1e-3


class ProbeBatch(NamedTuple):
    features: Features
    words: Tensor  # [captions, length], from START, then PAD
    owners: Tensor  # [captions]

    @classmethod
    def draw(cls, vocabulary_size: int, shape: FeatureShape, has_labels: bool, seed: int) -> Self:
        """Every seed gives the same shapes and padding."""
        generator, photos = torch.Generator().manual_seed(seed), max(OWNERS) + 1

        def positive(*sizes: int) -> Tensor:  # as a ResNet's features are
            return torch.empty(photos, *sizes).exponential_(generator=generator)

        vector, grid = positive(shape.vector_size), positive(shape.regions, shape.region_size)
        if isinstance(shape, RegionSetShape):
            grid[0, shape.regions // 2 + 1 :] = 0
        labels = (positive(vocabulary_size) > 1.5).float() if has_labels else None
        first = min(len(SPECIAL_TOKENS), vocabulary_size - 1)
        size = len(LENGTHS), max(LENGTHS)
        words = torch.randint(first, vocabulary_size, size, generator=generator)
        words[:, 0] = START
        words[torch.arange(max(LENGTHS)) >= torch.tensor(LENGTHS)[:, None]] = PAD
        return cls(Features(vector, grid, labels), words, torch.tensor(OWNERS))

    def to(self, device: torch.device) -> Self:
        vector, grid, labels = self.features
        labels = None if labels is None else labels.to(device)
        features = Features(vector.to(device), grid.to(device), labels)
        return type(self)(features, self.words.to(device), self.owners.to(device))


class HalfPrecisionWatch(TorchFunctionMode):
    """Notices a network that computes some part in 16 bits by itself, and so rounds coarsely."""

    is_seen = False

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> object:
        result = function(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.dtype in (torch.bfloat16, torch.float16):
            self.is_seen = True
        return result


def reseed(seed: int, device: torch.device) -> None:
    """Only the generators that `probing` puts back: torch.manual_seed reaches every GPU's."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def probing(network: nn.Module, device: torch.device) -> Iterator[None]:
    """In evaluation mode and full float32, with the weights that start at zero moved off it.

    A gate or an output layer that starts at zero would hide whatever is wrong behind it.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(accelerators, device_type=device.type))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(tf32(device, enabled=False))
        for layer in network.modules():
            stack.enter_context(_restoring(layer))
        reseed(0, device)
        for weight in network.parameters():
            if weight.requires_grad and (weight.abs() < NEARLY_ZERO).all():
                stack.callback(weight.copy_, weight.clone())
                weight.uniform_(-1, 1).mul_(0.5 * weight.shape[1:].numel() ** -0.5)
        network.eval()
        yield


@contextmanager
def _restoring(layer: nn.Module) -> Iterator[None]:
    """Its mode, buffers, counters and generators. Not every network can be deep-copied."""
    attributes = dict(vars(layer))
    generators = [(g, g.get_state()) for g in attributes.values() if type(g) is torch.Generator]
    layer._buffers = {name: b if b is None else b.clone() for name, b in layer._buffers.items()}
    try:
        yield
    finally:
        vars(layer).clear()
        vars(layer).update(attributes)
        for generator, state in generators:
            generator.set_state(state)
