"""Holding each sentence to its own photo, by masking the decoder's attention to the others."""

from copy import copy
from functools import wraps
from typing import Any

from torch import Tensor


def mask_by_token(by_sentence: Tensor, tokens: Tensor, separator: int) -> Tensor:
    """From [stories, sentences, memory] to [stories, 1, tokens, memory], for every head alike."""
    sentence = (tokens == separator).cumsum(1).clamp(max=by_sentence.shape[1] - 1)
    return by_sentence.take_along_dim(sentence[..., None], dim=1)[:, None]


def moving_on(bart: Any, by_sentence: Tensor, separator: int) -> Any:
    """A view of BART whose `generate` attends by the mask of the sentence that it has reached."""

    @wraps(bart.prepare_inputs_for_generation)
    def prepare(tokens: Tensor, *rest: Any, **named: Any) -> dict[str, Any]:
        inputs = bart.prepare_inputs_for_generation(tokens, *rest, **named)
        beams = len(tokens) // len(by_sentence)
        mask = mask_by_token(by_sentence.repeat_interleave(beams, 0), tokens, separator)
        return inputs | {"attention_mask": mask[:, :, -inputs["decoder_input_ids"].shape[1] :]}

    view = copy(bart)
    view.prepare_inputs_for_generation = prepare
    return view
