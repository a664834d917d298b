"""An adapter's `model/` folder, which plain peft opens too. See docs/formats.md."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from torch import Tensor

from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.hardware import pick_device
from tuwen.pretrained.base_model import BaseModel, load_base
from tuwen.pretrained.fast_cpu import speed_up
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.model import PretrainedModel
from tuwen.pretrained.peft_folder import has_processor, load_peft_adapter
from tuwen.pretrained.placement import Placement
from tuwen.pretrained.prompter import Prompter
from tuwen.storage.files import Json, json_text
from tuwen.storage.model_folder import Stored
from tuwen.storage.model_hub import ADAPTER_CONFIG, ADAPTER_WEIGHTS

_PEFT_KEYS = ("r", "lora_alpha", "lora_dropout", "target_modules")
_OTHER_SCALES = ("use_rslora", "rank_pattern", "alpha_pattern")
Pretrained = TypeVar("Pretrained", bound=PretrainedModel)


def store_pretrained(model: PretrainedModel, kind: str, loader: str, **more: object) -> Stored:
    base, prompter = model.base, model.prompter
    description = {
        "loader": loader,
        "weights": ADAPTER_WEIGHTS,
        "base": asdict(base),
        "lora": model.lora and asdict(model.lora),
        "prompt": prompter.prompt,
        "tiling": prompter.tiling,
        "precision": model.precision,
        "search": asdict(model.search),
        **more,
    }
    config = {key: getattr(model.adapter.active_peft_config, key) for key in _PEFT_KEYS}
    config |= {"peft_type": "LORA", "base_model_name_or_path": base.name, "revision": base.revision}
    return Stored(kind, description, _weights(model), {ADAPTER_CONFIG: json_text(config)})


def build_pretrained(
    model_type: type[Pretrained],
    description: Json,
    weights: dict[str, Tensor],
    folder: Path,
    allow_custom_code: bool,
    precision: str | None,
) -> Pretrained:
    """A model that tuwen did not store is described by its `base` alone.

    The caller adds the `device` and the `device_map`, since the weights load straight onto them.
    With `for_inference`, the network may be merged and packed, and then cannot train or be stored.
    """
    precision = precision or description.get("precision", "auto")
    device = pick_device(description.get("device", "auto"))
    device_map = description.get("device_map")
    is_peft = "peft" in description
    # An adapter from plain peft may be of a type that cannot be merged.
    may_convert = description.get("for_inference", False) and not is_peft
    base, network, processor, is_fast = load_base(
        BaseModel(**description["base"]),
        allow_custom_code,
        Placement(device, precision, device_map, may_convert),
        folder if is_peft and has_processor(folder) else None,
    )
    search = Search(**model_type.default_search(network) | description.get("search", {}))
    prompter = Prompter(
        network, processor, description.get("prompt"), description.get("tiling", False)
    )
    model = model_type(base, prompter, search, precision, has_device_map=bool(device_map))
    require(
        not (weights and any(weight.is_meta for weight in network.parameters())),
        f"{base.name} does not fit on the GPUs, and an adapter cannot be offloaded. Try "
        "--precision 4bit.",
    )
    if is_peft:
        model.adapter, model.image_side = load_peft_adapter(network, base.name, folder)
    elif description.get("lora"):
        model = model.adapted(Lora(**description["lora"]).as_trained(weights))
        load_adapter(model, weights)
    if is_fast:
        model.adapter, model.fast_path = None, speed_up(network, precision == "int8")
    model.network.eval()
    return model


def load_adapter(model: PretrainedModel, weights: dict[str, Tensor]) -> None:
    for name, weight in _weights(model).items():
        weight.copy_(weights[name].view_as(weight))


def with_current_targets(texts: dict[str, str], model: PretrainedModel) -> dict[str, str]:
    """A checkpoint's files with our `target_modules`, as many patterns match the same layers."""
    pattern = model.adapter.active_peft_config.target_modules
    config = json.loads(texts[ADAPTER_CONFIG]) | {"target_modules": pattern}
    return texts | {ADAPTER_CONFIG: json_text(config)}


def with_trainable_adapter(model: Pretrained, lora: Lora) -> Pretrained | None:
    """Keeps a matching adapter, or adds one. None if the existing adapter has other settings."""
    if not model.adapter:
        return model.adapted(lora)
    if model.lora:
        return model if model.lora == lora.for_network(model.network) else None
    weights, config = _weights(model), model.adapter.active_peft_config
    scale = [getattr(config, key, None) for key in ("r", "lora_alpha")]
    has_variant = any(getattr(config, key, None) for key in _OTHER_SCALES)
    # Other initialisations, such as PiSSA, change the base model's weights too.
    has_variant |= getattr(config, "init_lora_weights", None) not in (True, False, "gaussian")
    model.adapter.unload()
    own = replace(model, image_side=None).adapted(lora)
    if has_variant or scale != [lora.rank, lora.alpha] or _weights(own).keys() != weights.keys():
        return None
    load_adapter(own, weights)
    return own


def _weights(model: PretrainedModel) -> dict[str, Tensor]:
    import peft

    return peft.get_peft_model_state_dict(model.adapter, save_embedding_layers=False)
