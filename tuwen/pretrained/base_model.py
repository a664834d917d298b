"""Finding, checking and loading an image-to-text model of transformers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tuwen.errors import listing, require
from tuwen.pretrained import tiny
from tuwen.pretrained.fast_cpu import lossless_dtype
from tuwen.pretrained.placement import Placement, keep_differentiable
from tuwen.storage.files import Json, read_json, read_text, write_text
from tuwen.storage.hub import loading, quiet_transformers
from tuwen.storage.model_hub import (
    TRANSFORMERS_CONFIG,
    download_file,
    download_weights,
    is_repository_id,
)
from tuwen.storage.stages import cache_root, cached_each, file_fingerprint, fingerprint

if TYPE_CHECKING:
    from transformers import GenerationConfig, PreTrainedModel, ProcessorMixin

AUTO_CLASS = "AutoModelForImageTextToText"


@dataclass(frozen=True)
class BaseModel:
    """How an adapter names its base model. A local model has its folder name, and no path."""

    name: str
    revision: str | None = None  # on the hub
    weights_fingerprint: str | None = None


def load_base(
    wanted: BaseModel, allow_custom_code: bool, placement: Placement, processor_folder: Path | None
) -> tuple[BaseModel, "PreTrainedModel", "ProcessorMixin", bool]:
    """Returns its identity, network and processor, and whether the network awaits `speed_up`.

    An adapter may bring its own processor.
    """
    transformers = quiet_transformers()
    with loading(f"the model {wanted.name}"):
        local = _local_folder(wanted)
        folder = local or download_file(wanted.name, TRANSFORMERS_CONFIG, wanted.revision).parent
        config = read_json(folder / TRANSFORMERS_CONFIG)
        has_code = _needs_remote_code(wanted.name, config)
        require(
            allow_custom_code or not has_code,
            f"{wanted.name} brings code of its own, and loading it runs that. If you trust it, "
            "pass --allow-custom-code (model.allow_remote_code=true in training).",
        )
        is_fast = placement.takes_fast_path(config)
        if not local:
            download_weights(wanted.name, folder.name, has_code)
        found = _identify(wanted, folder, is_local=bool(local))
        arguments = placement.arguments()
        if is_fast:
            arguments["dtype"] = lossless_dtype(folder)
        network, report = getattr(transformers, AUTO_CLASS).from_pretrained(
            folder, trust_remote_code=has_code, output_loading_info=True, **arguments
        )
        folder = processor_folder or folder
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=has_code)
        if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
            # As for ViT with GPT-2. This class only pairs the two.
            classes = transformers.AutoImageProcessor, transformers.AutoTokenizer
            processor = transformers.TrOCRProcessor(
                *(each.from_pretrained(folder, trust_remote_code=has_code) for each in classes)
            )
    require(
        not report["missing_keys"],
        f"{wanted.name} was not trained to generate text: these weights would be random.\n"
        f"{listing(sorted(report['missing_keys']), 3)}\nChoose a captioning or chat checkpoint.",
    )
    keep_differentiable(network)
    if getattr(processor, "chat_template", None):
        _stop_at_end_of_turn(network.generation_config, processor.tokenizer.eos_token_id)
    return found, network.eval().requires_grad_(False), processor, is_fast


def _stop_at_end_of_turn(settings: "GenerationConfig", end: int | None) -> None:
    """A chat model's config may name only the end of a document, which it never generates."""
    own = settings.eos_token_id
    ends = [*(own if isinstance(own, list) else [own]), end]
    settings.eos_token_id = [token for token in dict.fromkeys(ends) if token is not None] or None


def _local_folder(wanted: BaseModel) -> Path | None:
    if wanted.name in tiny.NAMES:
        return tiny.tiny_vlm(wanted.name)
    places = [Path(wanted.name).expanduser()]
    if wanted.weights_fingerprint and (seen := _location_file(wanted.weights_fingerprint)).exists():
        places.insert(0, Path(read_text(seen)))
    folder = next((place for place in places if (place / TRANSFORMERS_CONFIG).is_file()), None)
    require(
        folder or (wanted.name.count("/") == 1 and not places[-1].exists()),
        f"There is no {wanted.name}/{TRANSFORMERS_CONFIG} here. Give a hub name, or the folder of "
        "a transformers model. An adapter finds a folder that tuwen has opened on this machine.",
    )
    return folder


def _needs_remote_code(name: str, config: Json) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    kind = config.get("model_type")
    is_native = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    classes, model = config.get("auto_map", {}), Path(name).name
    # These two keep their authors' own layout, and are also published in that of transformers.
    is_florence = kind == "florence2" and "dim_embed" in config.get("vision_config", {})
    copy = f"florence-community/{model}" if is_florence else "OpenGVLab/InternVL3-1B-hf"
    require(
        not (is_florence or kind == "internvl_chat"),
        f"{name} is stored for its authors' own code, which tuwen cannot call. Use a copy in "
        f"transformers' format, such as {copy}.",
    )
    require(
        is_native or AUTO_CLASS in classes or not classes,
        f"{name} brings code of its own that offers no {AUTO_CLASS}, so tuwen cannot call it. If "
        "it reads photos, use a copy in transformers' format, whose name often ends in -hf.",
    )
    require(
        is_native or AUTO_CLASS in classes,
        f"{name} is a {kind} model, which does not turn a photo into text. Choose one that does, "
        "such as HuggingFaceTB/SmolVLM-256M-Instruct. A model of photos alone can be a backbone.",
    )
    return not is_native


def _identify(wanted: BaseModel, folder: Path, is_local: bool) -> BaseModel:
    if wanted.name in tiny.NAMES:  # its random weights may differ between processors
        return BaseModel(wanted.name)
    folder = folder.resolve()
    files = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    states = [json.dumps([str(f), f.stat().st_size, f.stat().st_ctime_ns]) for f in files]
    weights = fingerprint(
        cached_each("weight-files", 1, states, lambda s: file_fingerprint(Path(json.loads(s)[0])))
    )
    require(
        wanted.weights_fingerprint in (None, weights),
        f"The weights of {wanted.name} are no longer those that this adapter was trained on.",
    )
    if not is_local:
        return BaseModel(wanted.name, folder.name, weights)
    write_text(_location_file(weights), str(folder))
    return BaseModel(
        wanted.name if is_repository_id(wanted.name) else folder.name, wanted.revision, weights
    )


def _location_file(weights_fingerprint: str) -> Path:
    """Holds the path at which a local model with these weights was last opened."""
    return cache_root() / "base-models" / fingerprint(weights_fingerprint)
