"""Photos' inputs as a model's arguments. Cached image tokens may stand in for the pixels."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from tuwen.storage.tensor_cache import Tensors

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# Image tokens, by the form in which the model's own encoder returns them.
LISTED, STACKED = "image_tokens_listed", "image_tokens_stacked"


def is_pixels(name: str) -> bool:
    return name.startswith("pixel_")


def batchable_groups(
    photos: Sequence[Tensors], extra_keys: Sequence[Hashable] = ()
) -> list[list[int]]:
    """Groups the rows whose inputs have equal shapes and tokens, and so need no padding."""
    groups = defaultdict(list)
    for row, inputs in enumerate(photos):
        form = [
            each.shape if each.is_floating_point() or is_pixels(name) else str(each.tolist())
            for name, each in sorted(inputs.items())
        ]
        groups[*form, *extra_keys[row : row + 1]].append(row)
    return list(groups.values())


def model_arguments(network: "PreTrainedModel", *photos: Tensors) -> dict[str, Any]:
    """Joins the inputs of one of the `batchable_groups`."""
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    arguments: dict[str, Any] = {}
    for name in photos[0]:
        joined = torch.cat([inputs[name] for inputs in photos]).to(network.device)
        joined = joined.to(network.dtype) if joined.is_floating_point() else joined
        if name in (LISTED, STACKED):
            tokens = BaseModelOutputWithPooling(
                pooler_output=[*joined] if name == LISTED else joined
            )
            arguments["mm_encoder_outputs"] = {"image": tokens}
        else:
            arguments[name] = joined
    return arguments


def joined_image_tokens(photos: Sequence[Tensors]) -> Tensors:
    """Those of several photos in one text. Listed ones may differ in length."""
    if STACKED in photos[0]:
        return {STACKED: torch.cat([each[STACKED] for each in photos])}
    return {LISTED: torch.cat([each[LISTED].flatten(0, 1) for each in photos])[None]}
