"""The base of every module that has a task. See docs/lightning.md.

Its networks depend on the data, so they are built in `setup`, or from a checkpoint.
"""

import inspect
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, cast

import torch
from torch.utils.data import DataLoader

from lightning_modules.base import OptimizedModule
from tuwen.data.description import PhotoData
from tuwen.data.held_out import held_out
from tuwen.data.training_photos import NONE, UNKNOWN, TrainingPhotos
from tuwen.errors import blaming, require
from tuwen.experiment.lightning_internals import copies_the_module
from tuwen.experiment.lineage import inherited_photos
from tuwen.experiment.stage_training import Stages
from tuwen.processes import Processes
from tuwen.storage.loading import rebuild, require_trusted
from tuwen.storage.model_folder import Stored, write_model
from tuwen.targets import Settings, maker
from tuwen.training.evaluator import Evaluation, Evaluator
from tuwen.training.seeds import seed_all
from tuwen.training.task import Model, Setup, Task


class Rows(NamedTuple):
    split: str
    numbers: list[int]


class TaskModule(OptimizedModule, Generic[Model]):
    """`task` is a `Task` or its settings, and the other keywords are the network's settings.

    Given the parts that `assemble` takes, it is built from them at once.
    """

    task_type: ClassVar[type[Task[Any, Any, Any]]]
    pipeline: Model  # the captioner, storyteller or painter

    def __init__(
        self,
        *parts: Any,
        task: Task[Any, Any, Any] | Settings | None = None,
        allow_custom_code: bool = True,
        **settings: Any,
    ) -> None:
        if not allow_custom_code:
            require_trusted([task, settings], False)
        task = task if isinstance(task, Task) else self._task_from(task)
        super().__init__(task.optimization())
        self.task, self.allow_custom_code = task, allow_custom_code
        self.exported: Model | None = None  # which is then tested in place of `pipeline`
        self.network_settings, self.data, self._stage = settings, cast(object, None), ""
        self.datasets: Mapping[str, Any] = {}  # for training and validation; each has a `collate`
        self.evaluations: dict[str, Evaluation] = {}  # of the last test, in the first process
        self.stage_fingerprints: dict[str, str] = {}  # of the helper networks that it learns with
        self.training_photos = NONE  # with those of the models that it started from
        self._evaluators: dict[str, Evaluator[Any, Any]] = {}
        self._outputs = defaultdict[str, dict[int, object]](dict)
        if parts or next(iter(inspect.signature(self.assemble).parameters)) in settings:
            self.assemble(*parts, **settings)
            return
        kind = type(self.task)
        of_task = {"_target_": f"{kind.__module__}.{kind.__qualname__}", **asdict(self.task)}
        with blaming("model"):  # plain, so that a checkpoint loads without pickle
            plain = json.loads(json.dumps({"task": of_task, **settings}, default=os.fspath))
        self.save_hyperparameters(plain, logger=False)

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

    @classmethod
    def from_parts(cls, setup: Setup[Any], task: Task[Any, Any, Any], **settings: Any) -> Self:
        """For a subclass whose own constructor takes the parts."""
        seed_all(task.seed)
        parts = task.parts(setup, settings)
        with blaming("model"):
            module = cls(**parts)
        module.task = task
        return module

    def assemble(self, *parts: Any, **settings: Any) -> None:
        """Builds the networks and `pipeline`, from what the task's `parts` returns."""
        raise NotImplementedError

    def restore(self, pipeline: Model) -> None:
        """Builds the networks around a checkpoint's pipeline."""
        raise NotImplementedError

    def build_datasets(self, setup: Setup[Any]) -> Mapping[str, Any]:
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        """The stages run here and not in `prepare_data`, so that every process takes a share."""
        data, is_built = cast(Any, self.trainer).datamodule, hasattr(self, "pipeline")
        self._stage = stage
        require(data or is_built, "This module is built from its data. Pass datamodule=...")
        require(
            is_built or not copies_the_module(self.trainer),
            "This strategy would train a copy, and leave this module unbuilt. Use strategy='ddp'.",
        )
        needs_datasets = stage in ("fit", "validate") and data and not data.datasets
        if needs_datasets or not is_built:
            stages = Stages(self.trainer.precision, Processes(self.trainer.world_size))
            with stages.processes.together():
                self.prepare(Setup(data, self.trainer.strategy.root_device, stages))
        if self.train(stage == "fit").training:
            if isinstance(data, PhotoData):
                self.training_photos |= data.training_photos()
            self.exported = None
            seed_all(self.task.seed)  # whether or not a stage was cached

    def prepare(self, setup: Setup[Any]) -> None:
        """All that can refuse a setting comes before the stages, which take long."""
        if setup.data is self.data:
            return
        self.task.require_data(data := setup.data)
        if is_new := not hasattr(self, "pipeline"):
            self.training_photos = inherited_photos(self.task)
        trains_here = self._stage in ("", "fit")
        setup = setup._replace(data=held_out(data, self.training_photos, trains_here))
        if is_new:
            seed_all(self.task.seed)
            parts = self.task.parts(setup, self.network_settings)
            with blaming("model"):
                self.assemble(**parts)
        self.build_optimizer()
        self.datasets, self.data = self.build_datasets(setup), data
        self.stage_fingerprints |= getattr(setup.train_stage, "fingerprints", {})

    def teardown(self, stage: str) -> None:
        """Leaves `pipeline` ready for use."""
        self.eval().pipeline.to(self.device)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model folder, which `tuwen.load` opens."""
        self.training_photos.write(path := Path(folder).expanduser())
        write_model(path, *self.task.store(self.pipeline))

    def load_export(self, folder: str | os.PathLike[str]) -> None:
        """The model in this folder is then the one that is tested, until the next `fit`."""
        self.exported = self.task.load_export(Path(folder), self.pipeline)

    def evaluation_loader(self, split: str) -> DataLoader[Rows]:
        data, device = cast(Any, self.trainer).datamodule, self.trainer.strategy.root_device
        model = self.exported or self.pipeline
        evaluator = self.task.full_evaluator(model, data, split, device, self.training_photos)
        self._evaluators[split] = evaluator
        batches = [Rows(split, [*rows]) for rows in evaluator.batches()]
        return DataLoader(cast(Any, batches), batch_size=None)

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
        ordered = {row: outputs[row] for row in sorted(outputs)}
        self.evaluations[split] = self._evaluators[split].score(ordered)
        return self.evaluations[split].scores.values

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["model"] = self.task.store(self.pipeline)._asdict()  # shared tensors count once
        checkpoint["trained"] = [name for name, p in self.named_parameters() if p.requires_grad]
        checkpoint["stages"] = self.stage_fingerprints
        checkpoint["training_photos"] = self.training_photos.to_json()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """The datasets of a module that trains or validates were made for the model that it has."""
        stored, self.exported = checkpoint.get("model"), None
        listed = checkpoint.get("training_photos")
        photos = TrainingPhotos.from_json(listed) if listed else UNKNOWN
        if hasattr(self, "pipeline") and not (stored and self._stage in ("test", "predict")):
            if listed or self._stage != "fit":  # an older one resumes on the data that it had
                self.training_photos |= photos
            require(
                not stored or stored["texts"] == self.task.store(self.pipeline).texts,
                "This checkpoint has another vocabulary than the data gives. Open it with "
                "load_from_checkpoint, in place of ckpt_path.",
            )
            for stage, fingerprint in checkpoint.get("stages", {}).items():
                require(
                    self.stage_fingerprints.get(stage, fingerprint) == fingerprint,
                    f"This checkpoint learned with another {stage} than the one at hand. Restore "
                    f"its run's checkpoints/{stage}.safetensors, or open it with "
                    "load_from_checkpoint, which brings its own, and resume that module.",
                )
        else:
            require(
                stored,
                "This checkpoint of tuwen 0.1 does not describe its model. Open its run with "
                "tuwen.load(RUN), or resume it with run_dir=RUN.",
            )
            self.restore(rebuild(Stored(**checkpoint["model"]), self.allow_custom_code))
            for name, parameter in self.named_parameters():
                parameter.requires_grad_(name in checkpoint["trained"])
            if self.backbone:
                self.backbone.finetune = any(p.requires_grad for p in self.backbone.parameters())
            self.eval().training_photos = photos
            self.data, self.stage_fingerprints = None, dict(checkpoint.get("stages", {}))
        super().on_load_checkpoint(checkpoint)

    def _task_from(self, settings: Settings | None) -> Task[Any, Any, Any]:
        make = maker("task", settings, self.task_type)
        is_task = isinstance(make.func, type) and issubclass(make.func, self.task_type)
        require(is_task, f"The task of {type(self).__name__} is a {self.task_type.__name__}.")
        with blaming("task"):
            return make()


def pipeline_alias() -> Any:
    """`pipeline` by its task's own word."""
    return property(lambda self: self.pipeline, lambda self, new: setattr(self, "pipeline", new))
