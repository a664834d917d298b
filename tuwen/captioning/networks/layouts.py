"""Captions of unequal length without their padding, which is about half of a batch."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence


class TimeMajor:
    """The real tokens step by step, longest caption first: the order of a `PackedSequence`."""

    def __init__(self, is_real: Tensor) -> None:
        captions, length = is_real.shape
        places = torch.arange(captions * length, device=is_real.device).view(captions, length)
        lengths = is_real.sum(1).cpu()
        packed = pack_padded_sequence(places, lengths, batch_first=True, enforce_sorted=False)
        self.batch_sizes = packed.batch_sizes
        self.caption, self.position = packed.data // length, packed.data % length  # [tokens]
        self.to_caption_major = packed.data.argsort()


class CaptionMajor:
    """The real tokens caption by caption, padded again only where they attend to each other."""

    def __init__(self, is_real: Tensor, has_padding: bool = True) -> None:
        """With no padding, no shape depends on a tensor's values, which an export requires."""
        self.shape, flat = is_real.shape, is_real.flatten()
        self.places = flat.nonzero()[:, 0] if has_padding else flat.cumsum(0) - 1

    def pad(self, tokens: Tensor) -> Tensor:
        if len(tokens) < self.shape.numel():
            padded = tokens.new_zeros(self.shape.numel(), tokens.shape[1])
            tokens = padded.index_copy(0, self.places, tokens)
        return tokens.unflatten(0, self.shape)  # [captions, length, size]

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)  # [tokens, size]
