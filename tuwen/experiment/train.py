"""One training run, from its config to its folder. An unfinished run resumes."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import LightningDataModule, LightningModule, Trainer, seed_everything

from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.held_out import held_out
from tuwen.errors import UserError, first_line, require
from tuwen.experiment import run_folder
from tuwen.experiment.building import build, changed, plain
from tuwen.experiment.checkpoints import LastCheckpoint, step_of
from tuwen.experiment.lightning_internals import start_processes
from tuwen.experiment.lineage import inherited_photos
from tuwen.experiment.loggers import log_scores, logging_run
from tuwen.experiment.provenance import record_start
from tuwen.experiment.results import write_results
from tuwen.experiment.stage_training import Stages
from tuwen.experiment.stopping import Stopped
from tuwen.experiment.trainers import automatic_settings, build_trainer, quieten_lightning
from tuwen.experiment.wiring import derived_settings, with_wiring, without_wiring
from tuwen.hardware import fast_float32, refusing_huge_layers, tf32
from tuwen.processes import OtherProcessError, Processes
from tuwen.storage.files import Json, read_json, writing_to
from tuwen.storage.fingerprints import input_fingerprints, model_code
from tuwen.storage.migrations import kept_defaults
from tuwen.storage.settings import as_typed, deciding_settings, flatten
from tuwen.targets import Settings
from tuwen.training.protocols import TrainedModule
from tuwen.training.task import AnyTask, Plan, Setup


def train(config: DictConfig) -> Json | None:
    """Returns what metrics.json holds; None in the other processes of a distributed run."""
    quieten_lightning()
    config = _validated(config)
    folder = Path(config.run_dir)
    earlier = run_folder.stored_settings(folder)
    if earlier and run_folder.has_trained(folder):
        if kept := kept_defaults(dict(flatten(earlier)), dict(flatten(plain(config)))):
            was = ", ".join(f"{name}={as_typed(value)}" for name, value in kept.items())
            note(f"This run began under an earlier default, and keeps {was}.")
            config = changed(config, {**kept, "kept_defaults": kept})
        if config.trainer.precision == "auto":  # this may be another kind of machine
            config = changed(config, {"trainer.precision": earlier["trainer"]["precision"]})

    data, task = build("data", config.data), build("task", config.model.task)
    task.require_data(data)
    require(
        task.learns_from_sentences or not getattr(data, "sentences", None),
        "data.sentences is for a captioner such as experiment=best_captioner.",
    )
    scored = held_out(data, inherited_photos(task), trains_here=True)
    plan = task.plan(scored, config.monitor)
    config = changed(config, _automatic_values(config, task, plan, data))
    settings = without_wiring(config)
    deciding = deciding_settings(plain(settings), portable=False)
    inputs = input_fingerprints(deciding | {"task._target_": config.model.task._target_})
    fingerprints = {"data_fingerprint": scored.fingerprint(), "inputs": inputs}
    fingerprints["model_code"] = model_code(deciding)
    trainer = build_trainer(config, task.accumulates_by_itself, task.starts_trained)
    if run_folder.is_finished(folder, plain(settings), fingerprints, derived_settings(config)):
        note(f"The run in {folder} has finished already.")
        return read_json(folder / run_folder.METRICS) if trainer.is_global_zero else None
    run_folder.require_resumable(folder, _last_checkpoint(trainer), trainer.world_size)
    processes, kept_stages = Processes(start_processes(trainer)), folder / "checkpoints"
    resumed = kept_stages if _last_checkpoint(trainer) else None
    stages = Stages(trainer.precision, processes, resumed)
    setup = Setup(data, trainer.strategy.root_device, stages)
    if not trainer.is_global_zero:
        _train_on_other_rank(trainer, config, task, setup, processes)
        return None

    with ExitStack() as stack:
        with processes.together():
            stack.enter_context(writing_to(folder))
            if earlier:
                stack.enter_context(run_folder.locked(folder))
            module = prepare_module(config, task, setup)
            if not earlier:
                stack.enter_context(run_folder.locked(folder))
                run_folder.require_unused(folder)  # another process may have come first
            checkpoint = _last_checkpoint(trainer)
            step = step_of(checkpoint) if checkpoint else 0
            run_folder.claim(folder, settings)
            provenance = folder / run_folder.PROVENANCE
            record = record_start(provenance, trainer, fingerprints, step, stages.rebuilt)
            stages.keep(kept_stages)
            parameters = sum(p.numel() for p in module.parameters() if p.requires_grad)
            note(
                f"Training {config.name} ({parameters:,} parameters) on {plan.training_set}, "
                f"{trainer.strategy.root_device.type} {trainer.precision}, in {folder}"
                + (f", from step {step:,}" if step else "")
            )
            stack.enter_context(logging_run(trainer.loggers, settings, record["run_id"], step))
            start = task.describe_start(module.eval().pipeline, setup._replace(data=scored))
        _fit_and_test(trainer, module, data, config)

        facts = {"parameters": parameters, "training_precision": trainer.precision, **start}
        facts |= _best_epoch(trainer)
        resumed_at = [resume["step"] for resume in record["resumes"]]
        if rebuilt := [s for resume in record["resumes"] for s in resume.get("rebuilt_stages", [])]:
            facts["rebuilt_stages"] = rebuilt
        metrics = write_results(config, module, facts, resumed_at, trainer)
        log_scores(trainer, metrics)
    return metrics


def _train_on_other_rank(
    trainer: Trainer,
    config: DictConfig,
    task: AnyTask,
    setup: Setup[PhotoData],
    processes: Processes,
) -> None:
    """Rank 0 reports any failure. Lightning would kill it if another rank exited with 1."""
    with suppress(Stopped, OtherProcessError):
        try:
            with processes.together():
                module = prepare_module(config, task, setup)
        except UserError:
            return
        _fit_and_test(trainer, module, setup.data, config)


def prepare_module(config: DictConfig, task: AnyTask, setup: Setup[PhotoData]) -> Any:
    """Builds the module ahead of `fit`, so that a wrong setting leaves no folder behind."""
    with refusing_huge_layers():
        module = build("model", config.model, task=task)
        module.prepare(setup)
    return module


def _automatic_values(config: DictConfig, task: AnyTask, plan: Plan, data: PhotoData) -> Settings:
    """The settings that follow from the data and the machine."""
    return {
        "monitor": plan.monitor,
        "monitor_mode": "min" if task.is_lower_better(plan.monitor) else "max",
        **({"data.root": str(data.root)} if config.data.root else {}),
        **plan.paths,
        **automatic_settings(config.trainer, task.has_unused_parameters()),
    }


def _fit_and_test(
    trainer: Trainer, module: TrainedModule, data: PhotoData, config: DictConfig
) -> None:
    """The exported model is the one that is tested, so the scores are those of what is stored."""
    lightning_module, datamodule = cast(LightningModule, module), cast(LightningDataModule, data)
    seed_everything(config.seed, workers=True, verbose=False)
    checkpoint, exported = _last_checkpoint(trainer), Path(config.run_dir, "model")
    try:
        device = trainer.strategy.root_device
        with fast_float32(device), tf32(device, config.get("tf32", True)):
            trainer.fit(
                lightning_module, datamodule=datamodule, ckpt_path=checkpoint, weights_only=True
            )
    except (MisconfigurationException, ValueError) as error:
        is_a_setting = re.search(r"`(val_check_interval|limit_\w+_batches)`", str(error))
        if not (is_a_setting or isinstance(error, MisconfigurationException)):
            raise
        raise UserError(f"The trainer settings are wrong: {first_line(error)}") from None
    require(exported.exists(), "Training ended before any validation. Train for longer.")
    module.load_export(exported)
    loaders = [module.test_dataloader(split) for split in ("val", "test")]
    trainer.test(lightning_module, loaders, verbose=False)


def _best_epoch(trainer: Any) -> dict[str, int]:
    """The exported model's epoch. Checkpoints of earlier releases do not record it."""
    epochs = (getattr(callback, "best_epoch", None) for callback in trainer.callbacks)
    return next(({"best_epoch": epoch} for epoch in epochs if epoch is not None), {})


def _last_checkpoint(trainer: Trainer) -> Path | None:
    savers = (saver for saver in trainer.checkpoint_callbacks if isinstance(saver, LastCheckpoint))
    return next((saver.path for saver in savers if saver.path.exists()), None)


def _validated(config: DictConfig) -> DictConfig:
    config = with_wiring(config)  # a copy
    config.pop("hydra", None)
    try:
        config.run_dir = str(Path(str(config.run_dir)).expanduser().absolute())
        OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The setting {error.full_key} has no value: {first_line(error)}") from None
    require(
        type(config.seed) is int and 0 <= config.seed < 2**32,
        f"seed must be a whole number from 0 to {2**32 - 1}, not {config.seed!r}.",
    )
    for name, value in flatten(plain(config)):
        if name.endswith(("patience", "gradient_clip_val")) and isinstance(value, int | float):
            require(value >= 0, f"{name} cannot be negative.")
    return config
