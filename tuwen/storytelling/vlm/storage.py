"""A pretrained storyteller's `model/` folder. See docs/formats.md."""

from pathlib import Path

from torch import Tensor

from tuwen.pretrained.storage import build_pretrained, store_pretrained
from tuwen.storage.files import Json
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import Stored
from tuwen.storytelling.vlm.storyteller import STORY_PROMPT, VLMStoryteller


def store_adapter(teller: VLMStoryteller) -> Stored:
    reads = {"inputs": teller.inputs, "captioner": teller.describer and teller.describer.name}
    return store_pretrained(teller, "storyteller", f"{__name__}.LOADER", **reads)


def build_vlm(
    description: Json,
    weights: dict[str, Tensor],
    folder: Path,
    allow_custom_code: bool,
    precision: str | None,
) -> VLMStoryteller:
    if description.get("prompt") is None:
        description = description | {"prompt": STORY_PROMPT}
    teller = build_pretrained(
        VLMStoryteller, description, weights, folder, allow_custom_code, precision
    )
    return teller.reading(description.get("inputs", "pixels"), description.get("captioner"))


LOADER = Loader("storyteller", "tuwen story", "tuwen.storytelling.vlm.task.VLMStoryTask", build_vlm)
