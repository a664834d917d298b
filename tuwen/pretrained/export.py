"""An adapter merged into its base model, as a folder that plain transformers opens."""

import shutil
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tuwen.console import note
from tuwen.decoding.search import Search
from tuwen.errors import UserError, first_line, require
from tuwen.pretrained.base_model import AUTO_CLASS
from tuwen.pretrained.generation import checkpoint_rules
from tuwen.pretrained.inputs import model_arguments
from tuwen.pretrained.model import PretrainedModel
from tuwen.pretrained.prompter import Prompter
from tuwen.reports.rendering import render
from tuwen.storage.exporting import CARD, SOURCE_CARD, require_agreement
from tuwen.storage.files import write_text
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.vision.probe_photos import probe_photo

if TYPE_CHECKING:
    from transformers import GenerationConfig

TOLERANCE = 0.01
_TOKENS = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")


@torch.no_grad()
def export_pretrained(
    model: PretrainedModel, folder: Path, search: Search, card: Path, **values: object
) -> None:
    """`card` is the task's template, which extends merged_card, and `values` are its own."""
    prompter, network = model.prompter, model.network
    require(
        not getattr(network.config, "quantization_config", None),
        f"{model.base.name} is quantised, so no adapter merges into it exactly. Export an adapter "
        "of the model that it was quantised from.",
    )
    has_code = not type(network).__module__.startswith("transformers.")
    network.generation_config = _generation_config(prompter, search)
    expected = _first_log_probs(prompter)
    values |= {"base": model.base, "prompter": prompter, "search": search, "has_code": has_code}
    values |= {"has_adapter": bool(model.adapter), "has_card": (folder / SOURCE_CARD).exists()}
    write_text(folder / CARD, render(card, **values))

    if model.adapter:
        _merge(model)
    for switch, value in prompter.options.get("images_kwargs", {}).items():
        setattr(prompter.processor.image_processor, switch, value)
    try:
        network.save_pretrained(folder)
    except SafetensorError as error:  # which is how it reports a full disk
        raise UserError(f"Cannot write the weights: {first_line(error)}") from None
    prompter.processor.save_pretrained(folder)
    for file in folder.glob("*.safetensors"):  # which only their owner could read
        shutil.copymode(folder / CARD, file)

    found = _first_log_probs(_reopened(folder, prompter, has_code))
    difference = (found - expected).abs().max().item()
    require_agreement("log-probabilities", difference, TOLERANCE)
    note(f"Checked in plain transformers: log-probabilities differ by {difference:.1g}.")


def _generation_config(prompter: Prompter, search: Search) -> "GenerationConfig":
    """The search, and of the checkpoint's own settings only those that tuwen follows."""
    network, beams = prompter.network, 1 if search.sample else search.beam_size
    settings = {name: getattr(network.generation_config, name) for name in _TOKENS}
    settings |= checkpoint_rules(network) | {
        "max_new_tokens": min(
            search.max_length, prompter.free_positions(prompter.inputs(probe_photo(0)))
        ),
        "num_beams": beams,
        "do_sample": search.sample,
        "repetition_penalty": float(search.repetition_penalty),
        "no_repeat_ngram_size": search.no_repeat_ngram,
    }
    # transformers refuses to save a setting that the search would not use.
    if search.sample:
        settings |= {"top_k": search.top_k, "top_p": search.top_p}
        settings["temperature"] = float(search.temperature)
    if beams > 1:
        settings["length_penalty"] = search.length_penalty
    else:
        settings.pop("early_stopping", None)
    return quiet_transformers().GenerationConfig(**settings)


def _merge(model: PretrainedModel) -> None:
    """Tied weights are merged apart: an adapter of `lm_head` must not change the embeddings."""
    network = model.network
    configs: list[Any] = [part.config for part in network.modules() if hasattr(part, "config")]
    tying = [config for config in configs if getattr(config, "tie_word_embeddings", False)]
    pairs = _tied_layers(network)
    for first, layer in pairs:
        layer.weight = nn.Parameter(first.weight.clone(), requires_grad=False)
    try:
        with warnings.catch_warnings(action="ignore"):  # of tied weights
            model.adapter.merge_and_unload(safe_merge=True)
    except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"peft cannot merge this adapter: {first_line(error):.300}") from None
    model.adapter, kept = None, set(network.modules())  # peft may have replaced a whole layer
    stay_tied = all({one, other} <= kept and one.weight.equal(other.weight) for one, other in pairs)
    for first, layer in pairs if stay_tied else ():
        layer.weight = first.weight
    for config in tying:
        config.tie_word_embeddings = stay_tied


def _tied_layers(network: nn.Module) -> list[tuple[Any, Any]]:
    """Each layer that has an earlier one's weight, after that one."""
    owners: dict[int, nn.Module] = {}
    weights = ((dict(each.named_parameters(recurse=False)), each) for each in network.modules())
    pairs = [
        (owners.setdefault(id(own["weight"]), layer), layer)
        for own, layer in weights
        if "weight" in own
    ]
    return [(first, layer) for first, layer in pairs if first is not layer]


def _reopened(folder: Path, prompter: Prompter, has_code: bool) -> Prompter:
    transformers = quiet_transformers()
    with loading("the exported model"):
        network, processor = (
            getattr(transformers, name).from_pretrained(folder, trust_remote_code=has_code)
            for name in (AUTO_CLASS, "AutoProcessor")
        )
    return Prompter(network, processor, prompter.prompt, prompter.tiling)


def _first_log_probs(prompter: Prompter) -> Tensor:
    """Of the first token, which every weight affects and no near tie can."""
    network = prompter.network
    output = network.generate(
        **model_arguments(network, prompter.inputs(probe_photo(0))),
        max_new_tokens=1,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return output.logits[0][0].log_softmax(0)
