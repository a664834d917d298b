"""Scheduled sampling (Bengio et al. 2015) in two passes (Duckworth et al. 2019)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tuwen.decoding.constraints import draw_words
from tuwen.decoding.decoder import Decoder, Rows
from tuwen.text.vocabulary import PAD, UNKNOWN


@torch.no_grad()
def with_own_words(decoder: Decoder, memory: Rows, words: Tensor, share: float) -> Tensor:
    """`words`, with that share of those after START replaced by draws from the decoder."""
    is_real, drawn = words != PAD, torch.zeros_like(words)
    probs = decoder(memory, words)[:, UNKNOWN:].float().softmax(1)
    torch.clear_autocast_cache()  # it now holds weights without gradients
    drawn[is_real] = UNKNOWN + draw_words(probs.nan_to_num(1))  # the loss reports a NaN
    is_replaced = is_real & (torch.rand(words.shape, device=words.device) < share)
    is_replaced[:, 0] = False
    return F.pad(drawn, (1, -1)).where(is_replaced, words)
