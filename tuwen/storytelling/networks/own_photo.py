"""Grounding each sentence in its own photo, by masking the decoder's attention to the others."""

from copy import copy
from functools import wraps
from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    from transformers import BartForConditionalGeneration


def mask_by_token(by_sentence: Tensor, tokens: Tensor, separator: int) -> Tensor:
    """From [stories, sentences, memory] to [stories, 1, tokens, memory], for every head alike."""
    sentence = (tokens == separator).cumsum(1).clamp(max=by_sentence.shape[1] - 1)
    return by_sentence.take_along_dim(sentence[..., None], dim=1)[:, None]


def with_sentence_masks(
    bart: "BartForConditionalGeneration", by_sentence: Tensor, separator: int
) -> "BartForConditionalGeneration":
    """A shallow copy of BART whose `generate` uses the current sentence's cross-attention mask."""

    @wraps(bart.prepare_inputs_for_generation)
    def prepare(tokens: Tensor, *rest: object, **named: object) -> dict[str, object]:
        inputs = bart.prepare_inputs_for_generation(tokens, *rest, **named)
        beams = len(tokens) // len(by_sentence)
        mask = mask_by_token(by_sentence.repeat_interleave(beams, 0), tokens, separator)
        return inputs | {"attention_mask": mask[:, :, -inputs["decoder_input_ids"].shape[1] :]}

    view = copy(bart)
    view.prepare_inputs_for_generation = prepare
    return view
