"""Evaluating a pipeline of diffusers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.painting.diffusion.cached import CachedPainter
from tuwen.painting.diffusion.painter import DiffusionPainter
from tuwen.painting.evaluation import PictureEvaluation
from tuwen.painting.pipeline import Painter
from tuwen.painting.task import PictureTask
from tuwen.training.evaluator import Evaluator


@dataclass(kw_only=True)
class DiffusionTask(PictureTask):
    shown_seeds = 1  # any other would be one more picture to draw

    def evaluator(
        self, model: Painter, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Tensor, PictureEvaluation]:
        prompts = self.scorer(device).prompts(self.photos(data, split)[0], split)
        cached = CachedPainter(cast(DiffusionPainter, model), prompts[0].text)
        note(
            f"Drawing {len(prompts):,} pictures; scoring.samples sets their number. They are kept "
            f"in {cached.folder}, so none is drawn twice."
        )
        return super().evaluator(cached, data, split, device)

    def facts(
        self, model: Painter, evaluations: Mapping[str, PictureEvaluation]
    ) -> dict[str, object]:
        painter, (evaluation, *_) = cast(DiffusionPainter, model), evaluations.values()
        size = "{}x{}".format(*cast(CachedPainter, evaluation.painter).size)
        return {"base_model": painter.about, "sampling": painter.settings | {"size": size}}
