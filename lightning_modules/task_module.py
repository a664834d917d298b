"""The base of every module that has a task: set-up, testing and checkpoints. See docs/lightning.md.

The networks depend on the data, so they are built in `setup`, or from a checkpoint.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, cast

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import EVAL_DATALOADERS, OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from tuwen.data.description import PhotoData
from tuwen.data.held_out import held_out
from tuwen.data.training_photos import NONE, UNKNOWN, TrainingPhotos
from tuwen.errors import UserError, as_config_error, require
from tuwen.experiment.lightning_internals import (
    attached_datamodule,
    copies_the_module,
    load_batches_from,
)
from tuwen.experiment.lineage import inherited_photos
from tuwen.experiment.repeatable import Examples, batch_loader
from tuwen.experiment.stage_training import Stages
from tuwen.experiment.trainers import with_scheduler
from tuwen.processes import Processes
from tuwen.storage.loading import rebuild, require_trusted
from tuwen.storage.model_folder import Stored, write_model
from tuwen.targets import Settings, maker
from tuwen.training.evaluator import Evaluation, Evaluator
from tuwen.training.seeds import seed_all
from tuwen.training.task import AnyTask, Model, Setup

CHECKPOINT_FORMAT_VERSION = 1


class Rows(NamedTuple):
    split: str
    numbers: list[int]


class TaskModule(LightningModule, Generic[Model]):
    """`task` is a `Task` or its settings. The other keywords are the network's settings."""

    task_type: ClassVar[type[AnyTask]]
    pipeline: Model  # the captioner, storyteller or painter

    def __init__(
        self,
        *,
        task: AnyTask | Settings | None = None,
        allow_custom_code: bool = True,
        **settings: object,
    ) -> None:
        super().__init__()
        if not allow_custom_code:
            require_trusted([task, settings], False)
        self.task = self._task_from(task) if isinstance(task, Mapping | None) else task
        self.settings: Settings = settings
        self.optimization, self.allow_custom_code = self.task.optimization(), allow_custom_code
        self.datasets: Mapping[str, Examples] = {}  # for training and validation
        self.training_photos = NONE  # with those of the models that it started from
        self.stage_fingerprints: dict[str, str] = {}  # of the helper networks that it learns with
        self.reports: dict[str, object] = {}  # of those stages, for metrics.json
        self.language: str | None = None  # of the data that it last trained on
        self.cut_training_texts: int | None = None
        self.exported: Model | None = None  # which is then tested in place of `pipeline`
        self.evaluations: dict[str, Evaluation] = {}  # of the last test, in the first process
        self._prepared_for, self._stage = cast(object, None), "fit"
        self._evaluators: dict[str, Evaluator[object, Evaluation]] = {}
        self._outputs = defaultdict[str, dict[int, object]](dict)

        kind = type(self.task)
        of_task = {"_target_": f"{kind.__module__}.{kind.__qualname__}", **asdict(self.task)}
        with as_config_error("model"):  # plain, so that a checkpoint loads without pickle
            plain = json.loads(json.dumps({"task": of_task, **settings}, default=os.fspath))
        self.save_hyperparameters(plain, logger=False)

    # What a module defines

    def build(self, setup: Setup[Any]) -> None:
        """Builds the networks and `pipeline` for this data; by default from the task's parts."""
        self.assemble(**self.task.parts(setup, self.settings))

    def assemble(self, *parts: Any, **settings: Any) -> None:
        raise NotImplementedError

    def restore(self, pipeline: Model) -> None:
        """Takes its networks from a checkpoint's pipeline."""
        raise NotImplementedError

    def build_datasets(self, setup: Setup[Any]) -> Mapping[str, Examples]:
        """For `train` and `val`. With none, the datamodule's own loaders serve."""
        return {}

    def build_optimizer(self) -> Optimizer:
        return self.optimization.build(self)

    def frozen_weights(self) -> Mapping[str, Tensor]:
        """Those that a checkpoint leaves out, since they can be loaded again by name."""
        return {}

    def compilable_parts(self) -> Iterable[nn.Module]:
        """Those that `compile=true` compiles: they train, and have no loop over words."""
        return []

    # Training

    def setup(self, stage: str) -> None:
        """The stages run here and not in `prepare_data`, so that every process takes a share."""
        data, is_built = attached_datamodule(self.trainer), hasattr(self, "pipeline")
        self._stage = stage
        require(data or is_built, "This module is built from its data. Pass datamodule=...")
        require(
            is_built or not copies_the_module(self.trainer),
            "This strategy would train a copy, and leave this module unbuilt. Use strategy='ddp'.",
        )
        if data and (stage in ("fit", "validate") or not is_built):
            stages = Stages(self.trainer.precision, Processes(self.trainer.world_size))
            with stages.processes.together():
                self.prepare(Setup(data, self.trainer.strategy.root_device, stages))
        load_batches_from(self, for_training=bool(self.datasets))
        self.train(stage == "fit")
        if stage == "fit":
            if isinstance(data, PhotoData):
                self.training_photos |= data.training_photos()
                self.language = data.language
            self.exported = None
            seed_all(self.task.seed)  # whether or not a stage was cached

    def prepare(self, setup: Setup[Any]) -> None:
        """All that can refuse a setting comes before the stages, which take long."""
        if (data := setup.data) is self._prepared_for:
            return
        self.task.require_data(data)
        if is_new := not hasattr(self, "pipeline"):
            self.training_photos = inherited_photos(self.task)
        setup = setup._replace(data=held_out(data, self.training_photos, self._stage == "fit"))
        if is_new:
            seed_all(self.task.seed)
            with as_config_error("model", self.settings):
                self.build(setup)
        self.build_optimizer()  # only to refuse its settings now
        self.datasets, self._prepared_for = self.build_datasets(setup), data
        self.stage_fingerprints |= getattr(setup.train_stage, "fingerprints", {})

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_scheduler(self.build_optimizer(), self.optimization, self.trainer)

    def train_dataloader(self) -> DataLoader[object]:
        return batch_loader(self.datasets["train"], "train", self.trainer)

    def val_dataloader(self) -> EVAL_DATALOADERS:
        return batch_loader(self.datasets["val"], "val", self.trainer) if self.datasets else []

    def teardown(self, stage: str) -> None:
        """Leaves `pipeline` ready for use."""
        self.eval().pipeline.to(self.device)

    # Testing

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model folder, which `tuwen.load` opens."""
        self.training_photos.write(path := Path(folder).expanduser())
        stored = self.task.store(self.pipeline)
        known = {"language": self.language} if self.language else {}
        write_model(path, *stored._replace(description=stored.description | known))

    def load_export(self, folder: str | os.PathLike[str]) -> None:
        """The model in this folder is then the one that is tested, until the next `fit`."""
        self.exported = self.task.load_export(Path(folder), self.pipeline)

    def test_dataloader(self, split: str = "test") -> DataLoader[Rows]:
        data, device = attached_datamodule(self.trainer), self.trainer.strategy.root_device
        model = self.exported or self.pipeline
        evaluator = self.task.full_evaluator(model, data, split, device, self.training_photos)
        self._evaluators[split] = evaluator
        batches = [Rows(split, [*rows]) for rows in evaluator.batches()]
        return DataLoader(batches, batch_size=None)  # type: ignore[arg-type]

    def predict_dataloader(self) -> DataLoader[Rows]:
        return self.test_dataloader()

    def predict_step(self, batch: Rows, *_: int) -> Sequence[Mapping[str, object]]:
        with torch.autocast(self.device.type, enabled=False):
            return self._evaluators[batch.split].predict(batch.numbers)

    def on_test_start(self) -> None:
        self._outputs.clear()

    def test_step(self, batch: Rows, batch_index: int, dataloader_idx: int = 0) -> None:
        with torch.autocast(self.device.type, enabled=False):  # as a loaded model runs
            outputs = self._evaluators[batch.split].generate(batch.numbers)
        self._outputs[batch.split].update(zip(batch.numbers, outputs, strict=True))

    def on_test_epoch_end(self) -> None:
        """Each row counts once, though a distributed sampler repeats some to even its shares."""
        processes = Processes(self.trainer.world_size)
        for split, own in self._outputs.items():
            outputs = {row: each for share in processes.gather(own) for row, each in share.items()}
            values = processes.from_first(partial(self._score, split, outputs))
            if split == "test":
                self.log_dict({f"test/{name}": value for name, value in values.items()})

    def _score(self, split: str, outputs: Mapping[int, object]) -> dict[str, float]:
        self.evaluations[split] = self._evaluators[split].score(dict(sorted(outputs.items())))
        return self.evaluations[split].scores.values

    def facts(self) -> dict[str, object]:
        """What metrics.json sets beside the scores of the last test."""
        facts = self.task.facts(self.exported or self.pipeline, self.evaluations) | self.reports
        if self.cut_training_texts is not None:
            of_outputs = cast(dict[str, int], facts.get("cut", {}))
            facts["cut"] = of_outputs | {"training": self.cut_training_texts}
        return facts

    # Checkpoints

    @classmethod
    def load_from_checkpoint(
        cls, *arguments: Any, allow_custom_code: bool | None = None, **options: Any
    ) -> Self:
        """It runs no pickle. A subclass of your own implies `allow_custom_code`."""
        if allow_custom_code is None:
            allow_custom_code = not cls.__module__.startswith("lightning_modules.")
        options = {"weights_only": True, "allow_custom_code": allow_custom_code} | options
        module = super().load_from_checkpoint(*arguments, **options)
        module.pipeline.to(module.device)
        return module

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name in self.frozen_weights():
            del checkpoint["state_dict"][name]
        checkpoint["format_version"] = CHECKPOINT_FORMAT_VERSION
        checkpoint["model"] = self.task.store(self.pipeline)._asdict()  # shared tensors count once
        checkpoint["trained"] = [name for name, p in self.named_parameters() if p.requires_grad]
        checkpoint["stages"] = self.stage_fingerprints
        checkpoint["training_photos"] = self.training_photos.to_json()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """To train or validate, it keeps the networks that its datasets were made for."""
        stored = Stored(**checkpoint["model"]) if "model" in checkpoint else None
        listed, stages = checkpoint.get("training_photos"), checkpoint.get("stages", {})
        photos, self.exported = TrainingPhotos.from_json(listed) if listed else UNKNOWN, None
        if hasattr(self, "pipeline") and not (stored and self._stage in ("test", "predict")):
            self._require_same_inputs(stored, stages)
            if listed or self._stage != "fit":  # an older one resumes on the data that it had
                self.training_photos |= photos
        elif stored:
            self.restore(rebuild(stored, self.allow_custom_code))
            for name, parameter in self.named_parameters():
                parameter.requires_grad_(name in checkpoint["trained"])
            self.training_photos, self.stage_fingerprints = photos, dict(stages)
            self._prepared_for = None
            self.eval()
            self.on_restored()
        else:
            raise UserError(
                "This checkpoint is from before checkpoints described their model. Open its run "
                "with tuwen.load(RUN), or resume it with run_dir=RUN."
            )
        checkpoint["state_dict"].update(self.frozen_weights())

    def on_restored(self) -> None:
        """Called once a checkpoint has said which parameters train."""

    def _require_same_inputs(self, stored: Stored | None, stages: Mapping[str, str]) -> None:
        require(
            not stored or stored.texts == self.task.store(self.pipeline).texts,
            "This checkpoint has another vocabulary than the data gives. Open it with "
            "load_from_checkpoint, in place of ckpt_path.",
        )
        for stage, fingerprint in stages.items():
            require(
                self.stage_fingerprints.get(stage, fingerprint) == fingerprint,
                f"This checkpoint learned with another {stage} than the one at hand. Restore "
                f"its run's checkpoints/{stage}.safetensors, or open it with "
                "load_from_checkpoint, which brings its own, and resume that module.",
            )

    def _task_from(self, settings: Settings | None) -> AnyTask:
        make = maker("task", settings, self.task_type)
        is_task = isinstance(make.func, type) and issubclass(make.func, self.task_type)
        require(is_task, f"The task of {type(self).__name__} is a {self.task_type.__name__}.")
        with as_config_error("task", make.keywords):
            return make()
