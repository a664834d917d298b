"""Loading a pipeline of diffusers, from the hub or from a folder."""

from pathlib import Path

import torch

from tuwen.console import step_progress
from tuwen.errors import require, require_choice
from tuwen.hardware import has_fast_bfloat16, pick_device
from tuwen.painting.diffusion.model_index import (
    components_of,
    has_custom_code,
    quiet_diffusers,
    require_known_pipeline,
    require_text_to_image,
)
from tuwen.painting.diffusion.painter import DiffusionPainter
from tuwen.painting.diffusion.weights import (
    VARIANTS,
    Weights,
    choose_weights,
    download,
    local_files,
    remote_sizes,
)
from tuwen.storage.files import Json, read_json
from tuwen.storage.hub import loading
from tuwen.storage.loading import Loader
from tuwen.storage.model_hub import DIFFUSERS_INDEX


def build_painter(
    description: Json, _: object, folder: Path, allow_custom_code: bool, precision: str | None
) -> DiffusionPainter:
    diffusers, base = quiet_diffusers(), description["base"]
    name, is_remote = base["name"], "revision" in base
    if precision in (None, "auto"):
        is_fast = has_fast_bfloat16(pick_device(description.get("device", "auto")))
        precision = "bfloat16" if is_fast else "float32"
    require_choice("A pipeline's precision", precision := str(precision), VARIANTS)
    with loading(f"the pipeline {name}"):
        index = read_json(folder / DIFFUSERS_INDEX)
        has_code = has_custom_code(index)
        require(
            allow_custom_code or not has_code,
            f"{name} brings code of its own, and loading it runs that. If you trust it, pass "
            "--allow-custom-code.",
        )
        if isinstance(index["_class_name"], str):
            require_known_pipeline(name, index)
        sizes = remote_sizes(name, folder.name) if is_remote else None
        components = components_of(index)
        files = sizes or local_files(folder, components)
        weights = _checked(name, choose_weights(files, components, precision), allow_custom_code)
        if sizes:
            code = [file for file in sizes if has_code and file.endswith(".py")]
            download(name, folder, {file: sizes[file] for file in [*weights.files, *code]})
        missing = [part for part in components if not (folder / part).is_dir()]
        offline = "The hub is out of reach, so run this once where there is a connection."
        require(
            not missing,
            f"{name} lacks its {', '.join(missing)}. "
            + (offline if is_remote and not sizes else "Copy the whole folder again."),
        )
        pipeline = diffusers.DiffusionPipeline.from_pretrained(
            str(folder),
            dtype=getattr(torch, precision),
            variant=weights.variant,
            use_safetensors=None if weights.has_pickles else True,
            trust_remote_code=has_code,
            local_files_only=True,
        )
    require_text_to_image(name, type(pipeline))
    pipeline.set_progress_bar_config(**step_progress())
    about = base | {"name": name if is_remote else folder.resolve().name}
    about |= {"pipeline": type(pipeline).__name__, "precision": precision}
    if scheduler := getattr(pipeline, "scheduler", None):
        about["scheduler"] = type(scheduler).__name__
    about |= {"variant": weights.variant} if weights.variant else {}
    return DiffusionPainter(pipeline, name, about)


def _checked(name: str, weights: Weights, allow_custom_code: bool) -> Weights:
    pickles = [file for file in weights.files if file.endswith(".bin")]
    require(
        allow_custom_code or not pickles,
        f"{name} has some weights only as pickles, such as {pickles and pickles[0]}, and a pickle "
        "can hold code. If you trust it, pass --allow-custom-code.",
    )
    return weights


LOADER = Loader(
    "painter",
    "tuwen draw",
    "tuwen.painting.diffusion.task.DiffusionTask",
    build_painter,
    why_no_export="it is a model of diffusers, which runs it without tuwen.",
)
