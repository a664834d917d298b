"""SigLIP as the judge of R-precision: its vectors of pictures and of their prompts."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from tuwen.metrics.picture_networks import BackboneNetwork
from tuwen.metrics.scores import counted
from tuwen.text.chinese import language_of
from tuwen.vision.backbone import Backbone
from tuwen.vision.text_matching import require_siglip, text_model


class Matcher:
    def __init__(self, name: str, prompts: Sequence[str], device: torch.device) -> None:
        require_siglip("scoring.r_precision", name)
        self.network = BackboneNetwork("", Backbone("transformers", name, grid_size=1).to(device))
        model = text_model(name, self.network.protocol["network_weights"], device)
        self.texts: Tensor = model.cached_texts(prompts)
        self.cut = sum(model.are_cut(prompts, "prompts"))

    def protocol(self, candidates: int) -> dict[str, object]:
        facts = {"model": self.network.backbone.name, "samples": len(self.texts)}
        facts |= {"candidates": candidates, **counted(cut_texts=self.cut)}
        return {f"r_precision_{key}": value for key, value in facts.items()}


def why_unreadable(prompts: Iterable[str]) -> str | None:
    return None if language_of(prompts) == "en" else "SigLIP reads English only"
