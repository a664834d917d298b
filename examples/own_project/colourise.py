"""A task of your own: from a grey photo to its colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import to_tensor

from lightning_modules.task_module import TaskModule
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.metrics.scores import Scores
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import Stored
from tuwen.targets import Settings
from tuwen.training.evaluator import Evaluation, Evaluator
from tuwen.training.task import Plan, Setup, Task
from tuwen.vision.pixel_cache import middle_square

SIZE = 32


class Colouriser:
    """What `tuwen.load` gives."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.network = nn.Sequential(
            nn.Conv2d(1, width, 5, 1, 2), nn.ReLU(), nn.Conv2d(width, 3, 1)
        )

    def to(self, device: torch.device) -> Self:
        self.network.to(device)
        return self

    def errors(self, photos: Tensor) -> Tensor:
        coloured = self.network(photos.mean(1, keepdim=True)).float()
        return F.mse_loss(coloured, photos, reduction="none").mean((1, 2, 3))  # [photos]


def build(description: dict[str, Any], weights: dict[str, Tensor], *_: object) -> Colouriser:
    model = Colouriser(description["width"])
    model.network.load_state_dict(weights)
    return model


LOADER = Loader("colouriser", "tuwen evaluate", "colourise.ColouriseTask", build)


class Photos(list[Record]):
    def collate(self, records: Sequence[Record]) -> Tensor:
        return torch.stack([to_tensor(middle_square(record.path, SIZE)) for record in records])


@dataclass(kw_only=True)
class ColouriseTask(Task[PhotoData, Colouriser, Evaluation]):
    data_type = PhotoData

    def plan(self, data: PhotoData, monitor: str) -> Plan:
        return Plan(f"{len(data.photos_of()['train']):,} photos", "val/loss")

    def parts(self, setup: Setup[PhotoData], network: Settings) -> dict[str, Any]:
        return {"pipeline": Colouriser(**network)}

    def store(self, model: Colouriser) -> Stored:
        description = {"loader": "colourise.LOADER", "width": model.width}
        return Stored("colouriser", description, model.network.state_dict(), {})

    def evaluator(
        self, model: Colouriser, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[float, Evaluation]:
        photos = Photos(data.photos_of([split])[split])

        @torch.no_grad()
        def errors(rows: Sequence[int]) -> list[float]:
            return model.errors(photos.collate([photos[row] for row in rows]).to(device)).tolist()

        def score(by_row: Mapping[int, float]) -> Evaluation:
            return Evaluation(Scores({"mse": fmean(by_row.values())}, data.protocol(split)))

        return Evaluator(len(photos), errors, lambda r: [{"mse": e} for e in errors(r)], score)


class Colourise(TaskModule[Colouriser]):
    task_type = ColouriseTask

    def assemble(self, pipeline: Colouriser) -> None:
        self.pipeline, self.network = pipeline, pipeline.network

    restore = assemble

    def build_datasets(self, setup: Setup[PhotoData]) -> dict[str, Photos]:
        return {split: Photos(records) for split, records in setup.data.photos_of().items()}

    def training_step(self, photos: Tensor, batch_index: int) -> Tensor:
        return self.pipeline.errors(photos).mean()

    def validation_step(self, photos: Tensor, batch_index: int) -> None:
        loss = self.training_step(photos, batch_index)
        self.log("val/loss", loss, batch_size=len(photos), sync_dist=True)
