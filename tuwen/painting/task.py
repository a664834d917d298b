"""Drawing pictures from text as a task."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import torch
from torch import Tensor

from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.errors import require, require_choice
from tuwen.hardware import keep_all_kernels
from tuwen.painting.evaluation import PictureEvaluation, PictureScorer
from tuwen.painting.gan_painter import GanPainter
from tuwen.painting.pipeline import Painter
from tuwen.painting.report import TEMPLATES, write_picture_report
from tuwen.painting.storage import store_painter
from tuwen.reports.examples import COUNT, Example
from tuwen.reports.rendering import render
from tuwen.storage.files import Json
from tuwen.storage.model_folder import Stored
from tuwen.targets import Settings, make
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator
from tuwen.training.task import Plan, Task
from tuwen.vision.backbone import INCEPTION
from tuwen.vision.pixel_cache import middle_square

CROP_ROOM = 76 / 64  # DF-GAN's


@dataclass(kw_only=True)
class PictureTask(Task[PhotoData, Painter, PictureEvaluation]):
    """conf/model/dfgan_cbam.yaml explains the settings."""

    backbone: Settings = field(default_factory=INCEPTION.copy)
    backbone_lr_scale: float = 1.0
    text: Settings = field(default_factory=dict)
    text_encoder: Settings = field(default_factory=dict)
    optimizer: Settings = field(default_factory=lambda: {"lr": 0.0001, "betas": [0.0, 0.9]})
    accumulate_grad_batches: int = 1  # Lightning's own is for a module with one optimiser
    crop_room: float = CROP_ROOM

    data_type, evaluation_choices, accumulates_by_itself = PhotoData, ("model=dfgan_cbam",), True
    shown_seeds: ClassVar[int] = 5  # of a prompt, in the report

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.crop_room <= 2, "crop_room is from 1, for whole photos, to 2.")
        keep_all_kernels()

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: object) -> Self:
        """At the size that the run draws, which with `--like` is another model's."""
        size = scoring.get("image_size")
        sized = {**scoring, "image_size": run.get("model.image_size") if size is None else size}
        return super().for_evaluation(sized, run, **options)

    def scorer(self, device: torch.device) -> PictureScorer:
        scorer: PictureScorer = make("scoring", self.standard_scoring, PictureScorer, device=device)
        return scorer

    @staticmethod
    def is_lower_better(monitor: str) -> bool:
        return True

    def has_unused_parameters(self) -> bool:
        return True  # each loss reaches one of two networks

    def plan(self, data: PhotoData, monitor: str) -> Plan:
        network = self.scoring.get("network", "inception")
        distance = "val/fid" if network == "inception" else f"val/fd_{network}"
        require_choice("monitor", monitor, ["auto", distance])
        return Plan(f"{len(data.photos_of()['train']):,} photos", distance)

    def store(self, model: Painter) -> Stored:
        return store_painter(cast(GanPainter, model))

    def evaluator(
        self, model: Painter, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Tensor, PictureEvaluation]:
        records, training = self.photos(data, split)
        model.require_language(data.language, data.name)
        return self.scorer(device).evaluator(model, records, training, data.protocol(split))

    def prompts(self, data: PhotoData, split: str) -> list[str]:
        """Those that an evaluation draws, in the order of their seeds."""
        self.require_data(data)
        chosen = self.scorer(torch.device("cpu")).prompts(self.photos(data, split)[0], split)
        return [" ".join(prompt.text.split()) for prompt in chosen]

    @staticmethod
    def photos(data: PhotoData, split: str) -> tuple[list[Record], list[Record]]:
        """The split's and, if it is held out, the training photos."""
        is_held_out = split in ("val", "test")
        photos = data.photos_of(["train", split] if is_held_out else [split])
        return photos[split], photos["train"] if is_held_out else []

    def write_report(
        self, folder: Path, title: str, model: Painter, evaluation: PictureEvaluation, metrics: Json
    ) -> None:
        write_picture_report(folder, title, evaluation, metrics, self.shown_seeds)

    def model_card(self, name: str, model: Painter, metrics: dict[str, Any]) -> str:
        return render(TEMPLATES / "card.md", name=name, folder="THIS_FOLDER", metrics=metrics)

    def workloads(self, model: Painter, evaluation: PictureEvaluation) -> Iterator[Work]:
        def draw(text: str) -> object:
            return next(model.sample([text], [0]))

        return (Work(partial(draw, prompt.text)) for prompt in evaluation.prompts)

    def examples(self, model: Painter, evaluation: PictureEvaluation) -> list[Example]:
        shown = zip(evaluation.prompts[:COUNT], evaluation.pictures, strict=False)
        return [
            {"prompt": text, "drawn": picture, "real": middle_square(record.picture, picture.width)}
            for (text, record), picture in shown
        ]
