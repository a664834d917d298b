"""The frozen image side as a cached stage, run once for every caption, epoch, seed and prompt."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

import torch

from tuwen.data.records import Record
from tuwen.errors import require
from tuwen.pretrained.inputs import LISTED, STACKED, is_pixels, model_arguments
from tuwen.pretrained.prompter import Prompter, blank_photo
from tuwen.storage.tensor_cache import TensorFiles, Tensors, cached_tensors

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_PLAIN_OUTPUTS = {"last_hidden_state", "pooler_output", "hidden_states", "attentions"}
InputReader = Callable[[Record], Tensors]  # no closure, since loader workers unpickle it


def input_reader(prompter: Prompter, weights: object, records: Sequence[Record]) -> InputReader:
    """From the cache, if the model can be given image tokens. `weights` identifies the model."""
    network, processor = prompter.network, prompter.processor
    if not prompter.is_chat or network.config.is_encoder_decoder:
        _ = prompter.opening  # now, and not in a loader's worker or a seeded step
    if not (images := cached_image_tokens(prompter, weights, records)):
        return partial(_read_photo, prompter)
    paths = {record.fingerprint: record.path for record in records}

    def text(photo: str) -> Tensors:
        return {k: v for k, v in prompter.inputs(paths[photo]).items() if not is_pixels(k)}

    key = [*_key(prompter, weights), prompter.prompt, processor.chat_template]
    key += [prompter.tokenizer.get_vocab(), *filter(None, [prompter.template_options])]
    return partial(_read_cache, [images, cached_tensors("prompts", key, paths, text)])


def cached_image_tokens(
    prompter: Prompter, weights: object, records: Sequence[Record]
) -> TensorFiles | None:
    """None if the model cannot be given image tokens."""
    network, paths = prompter.network, {record.fingerprint: record.path for record in records}
    if not (takes_image_tokens(network) and _image_tokens(network, prompter.inputs(blank_photo()))):
        return None

    def tokens(photo: str) -> Tensors:
        return _image_tokens(network, prompter.inputs(paths[photo]))

    key = [*_key(prompter, weights), str(network.dtype)]
    return cached_tensors("image-tokens", key, paths, tokens)


def _key(prompter: Prompter, weights: object) -> list[object]:
    network, processor = prompter.network, prompter.processor
    key = [weights, version("transformers"), prompter.tiling, repr(processor.image_processor)]
    return [*key, network.config.to_json_string(), processor.to_json_string()]


def _read_cache(stages: Sequence[TensorFiles], record: Record) -> Tensors:
    return {k: v for stage in stages for k, v in stage.read(record.fingerprint).items()}


def _read_photo(prompter: Prompter, record: Record) -> Tensors:
    return prompter.inputs(record.path)


def takes_image_tokens(network: "PreTrainedModel") -> bool:
    """True of the chat models whose image tokens stand in the text, as LLaVA's do."""
    arguments = inspect.signature(network.forward).parameters
    takes_them = arguments.keys() >= {"mm_encoder_outputs", "cache", "logits_to_keep"}
    has_encoder = hasattr(network.base_model, "get_image_features")
    return takes_them and has_encoder and not network.config.is_encoder_decoder


def _image_tokens(network: "PreTrainedModel", inputs: Tensors) -> Tensors:
    """Empty if the text side reads more of the encoder than its last output."""
    encode = network.base_model.get_image_features
    wanted = inspect.signature(encode).parameters
    arguments = {k: v for k, v in model_arguments(network, inputs).items() if k in wanted}
    with torch.autocast(network.device.type, enabled=False):
        output = encode(**arguments, return_dict=True)
    if output.keys() - _PLAIN_OUTPUTS:
        return {}
    is_stacked = isinstance(output.pooler_output, torch.Tensor)
    tokens = output.pooler_output if is_stacked else torch.stack([*output.pooler_output])
    require(not tokens.requires_grad, "model.lora.targets reach the image side, which is cached.")
    return {STACKED if is_stacked else LISTED: tokens}
