"""A pipeline's model_index.json, which is checked before any weights are fetched."""

import inspect
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from tuwen.errors import require, require_extra
from tuwen.storage.files import Json
from tuwen.storage.hub import quiet_transformers

_OTHER_MEDIA = re.compile(r"num_frames|frame_size|audio_.*|video.*|(mask|control)_image|strength")


def quiet_diffusers() -> ModuleType:
    """Imported on first use, since it is an extra."""
    require_extra("diffusers", "diffusers")
    quiet_transformers()
    import diffusers

    diffusers.utils.logging.set_verbosity_error()
    diffusers.utils.logging.disable_progress_bar()
    return diffusers


def components_of(index: Json) -> dict[str, tuple[str, str]]:
    """The library and the class of each component, by the name of its folder."""
    return {
        name: (each[0], each[1])
        for name, each in index.items()
        if name[0] != "_" and isinstance(each, list) and [*map(type, each)] == [str, str]
    }


def has_custom_code(index: Json) -> bool:
    pipelines = quiet_diffusers().pipelines
    return not isinstance(index["_class_name"], str) or any(
        not (library in ("diffusers", "transformers") or hasattr(pipelines, library))
        or re.match("Auto(Model|Tokenizer|Processor)", kind)  # which imports what a config names
        for library, kind in components_of(index).values()
    )


def require_known_pipeline(name: str, index: Json) -> None:
    diffusers, kind = quiet_diffusers(), index["_class_name"]
    found = getattr(diffusers, kind, None)
    require(
        isinstance(found, type) and issubclass(found, diffusers.DiffusionPipeline),
        f"{name} is a {kind}, which diffusers {diffusers.__version__} does not have. A new kind "
        "of model needs: pip install -U diffusers",
    )
    require_text_to_image(name, getattr(diffusers, kind))


def require_text_to_image(name: str, kind: type) -> None:
    parameters = call_parameters(kind)
    needed = {key for key, default in parameters.items() if default is inspect.Parameter.empty}
    require(
        {"prompt", "generator"} <= parameters.keys()
        and needed <= {"prompt"}
        and parameters.get("output_type", "pil") == "pil"
        and not any(map(_OTHER_MEDIA.fullmatch, parameters))
        and ("image" not in parameters or _may_lack_an_image(kind)),
        f"{name} is a {kind.__name__}, which does not draw a picture from a prompt alone. Choose "
        "a text-to-image pipeline."
        + " If it is one of two stages, as in Kandinsky 2, open it with diffusers' "
        "AutoPipelineForText2Image, call save_pretrained, and give that folder."
        * any(key.startswith("image_embed") for key in needed),
    )


def call_parameters(kind: type) -> Mapping[str, Any]:
    """The default of each argument with which a pipeline of this class draws."""
    _, *parameters = inspect.signature(kind.__call__).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}


def _may_lack_an_image(kind: type) -> bool:
    """FLUX.2 both draws and edits. An upscaler has the same arguments, and only edits."""
    from diffusers.pipelines.auto_pipeline import AUTO_TEXT2IMAGE_PIPELINES_MAPPING

    listed = AUTO_TEXT2IMAGE_PIPELINES_MAPPING.items()
    return any(each is kind and "control" not in family for family, each in listed)
