"""A pretrained captioner's `model/` folder. See docs/formats.md."""

from pathlib import Path

from torch import Tensor

from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.pretrained.storage import build_pretrained, store_pretrained
from tuwen.storage.files import Json
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import Stored


def store_adapter(captioner: VLMCaptioner) -> Stored:
    return store_pretrained(captioner, "captioner", f"{__name__}.LOADER")


def build_vlm(
    description: Json,
    weights: dict[str, Tensor],
    folder: Path,
    allow_custom_code: bool,
    precision: str | None,
) -> VLMCaptioner:
    return build_pretrained(
        VLMCaptioner, description, weights, folder, allow_custom_code, precision
    )


LOADER = Loader("captioner", "tuwen caption", "tuwen.captioning.vlm.task.VLMTask", build_vlm)
