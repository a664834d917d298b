"""Teacher forcing for a vision-language model: the logits of the answers' tokens only."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from tuwen.errors import require_counts
from tuwen.pretrained.inputs import batchable_groups, model_arguments
from tuwen.pretrained.prompter import Prompter
from tuwen.pretrained.stages import takes_image_tokens
from tuwen.storage.tensor_cache import Tensors

if TYPE_CHECKING:
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput

Answers = Sequence[Sequence[int]]  # of one photo
NO_TOKEN = -100
_LAYERS_WITH_KV_CACHE = {"full_attention", "sliding_attention", "chunked_attention"}


class AnswerBatch(NamedTuple):
    """An entry for each photo, or for each album."""

    names: list[str]
    references: list[tuple[str, ...]]
    inputs: list[Tensors]
    answers: list[Answers]


def answer_limit(prompter: Prompter, inputs: Tensors, max_tokens: int | None) -> tuple[int, str]:
    """The most tokens that a training answer may have, and the cause in words."""
    room = prompter.free_positions(inputs)
    if max_tokens is not None:
        require_counts(max_tokens=max_tokens)
        if max_tokens < room:
            return max_tokens, f"model.max_tokens={max_tokens}"
    return room, f"the {room:,} tokens that the model has room for"


def answer_logits(
    prompter: Prompter, photos: Sequence[Tensors], answers: Sequence[Answers]
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns logits, target and photo index for each token of the answers."""
    network, found = prompter.network, []
    layers = getattr(network.config.get_text_config(), "layer_types", None) or ()
    can_share = takes_image_tokens(network) and set(layers) <= _LAYERS_WITH_KV_CACHE
    # A checkpointed layer ignores the keys and values that it is given.
    can_share &= not (network.training and _uses_checkpointing(network))
    run = _after_shared_prefix if can_share else _without_shared_prefix
    for rows in batchable_groups(photos, [len(each) for each in answers]):
        count = len(answers[rows[0]])
        tokens = [torch.tensor(answer) for row in rows for answer in answers[row]]
        targets = pad_sequence(tokens, True, NO_TOKEN).to(network.device)  # [answers, length]
        owners = torch.tensor(rows, device=network.device).repeat_interleave(count)
        is_real = targets != NO_TOKEN
        logits = run(prompter, [photos[row] for row in rows], count, targets.clamp_min(0), is_real)
        owners = owners[:, None].expand_as(targets)
        found.append((logits, _flattened(targets, is_real), _flattened(owners, is_real)))
    logits, targets, owners = map(torch.cat, zip(*found, strict=True))
    return logits, targets, owners


def read_prefix(network: "PreTrainedModel", *inputs: Tensors) -> "ModelOutput":
    """Its `cache` continues from the prompt, and its `logits` are those of the next token."""
    # Qwen-VL keeps the last photos' offset of positions, and a text alone would not reset it.
    if hasattr(network.base_model, "rope_deltas"):
        network.base_model.rope_deltas = None
    return network(**model_arguments(network, *inputs), use_cache=True, logits_to_keep=1)


def _uses_checkpointing(network: "PreTrainedModel") -> bool:
    return any(getattr(layer, "gradient_checkpointing", False) for layer in network.modules())


def _after_shared_prefix(
    prompter: Prompter, photos: Sequence[Tensors], count: int, targets: Tensor, is_real: Tensor
) -> Tensor:
    """A photo and its prompt are read once, and its answers attend to their keys and values."""
    network = prompter.network
    prefix = read_prefix(network, *photos)
    first = prefix.logits[:, -1].repeat_interleave(count, dim=0)
    if targets.shape[1] == 1:
        return first
    prefix.cache.batch_repeat_interleave(count)
    rest = network(input_ids=targets[:, :-1], cache=prefix.cache, logits_to_keep=is_real[:, 1:])
    return torch.cat([first, rest.logits])


def _without_shared_prefix(
    prompter: Prompter, photos: Sequence[Tensors], count: int, targets: Tensor, is_real: Tensor
) -> Tensor:
    """Each answer with its own copy of the photo, as any model allows."""
    network = prompter.network
    arguments = model_arguments(network, *(p for p in photos for _ in range(count)))
    is_seq2seq, given = network.config.is_encoder_decoder, targets[:, :-1]
    if prompter.is_chat and not is_seq2seq:
        start = arguments["input_ids"]
    else:
        start = targets.new_tensor(prompter.opening).expand(len(targets), -1)
    text = torch.cat([start, given], 1)
    arguments["decoder_input_ids" if is_seq2seq else "input_ids"] = text
    if not is_seq2seq:
        arguments["attention_mask"] = torch.ones_like(text)
        for name in arguments.keys() & {"token_type_ids", "mm_token_type_ids"}:
            arguments[name] = F.pad(arguments[name], (0, text.shape[1] - arguments[name].shape[1]))
    if takes_image_tokens(network):
        arguments["logits_to_keep"] = targets.shape[1]
    return _flattened(network(**arguments).logits[:, -targets.shape[1] :], is_real)


def _flattened(by_token: Tensor, is_real: Tensor) -> Tensor:
    """Every answer's first token, which the prefix predicts, and then the other tokens."""
    return torch.cat([by_token[:, 0], by_token[:, 1:][is_real[:, 1:]]])
