"""One run, from its config to its folder."""

import copy
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.utilities import rank_zero_only

from tuwen.console import note
from tuwen.data.batches import PhotoReader
from tuwen.errors import UserError, first_line, require, require_choice
from tuwen.experiment import run_folder
from tuwen.experiment.building import build
from tuwen.experiment.captioners import build_captioning_module
from tuwen.experiment.results import write_results
from tuwen.experiment.tagging import TaggerStage
from tuwen.experiment.trainers import build_trainer, quieten_lightning
from tuwen.metrics.captions import SCORE_TITLES
from tuwen.pipelines.captioner import Captioner

MONITORS = [f"val/{name}" for name in (*SCORE_TITLES, "accuracy", "loss") if name != "meteor"]


def train(config: DictConfig, is_sweep: bool = False) -> dict[str, Any] | None:
    """Returns what metrics.json holds; None in the other processes of a distributed run."""
    quieten_lightning()
    config = _settle(config)
    folder, is_first_process = Path(config.run_dir), getattr(rank_zero_only, "rank", 0) == 0
    if is_first_process:
        run_folder.require_unused(folder)

    # Everything that can refuse a setting is built before anything that takes long.
    data = build("data", config.data)
    records = data.load()
    if config.data.root:
        config.data.root = str(data.root)
    _choose_monitor(config, len({frozenset(record.captions) for record in records["val"]}))
    trainer = build_trainer(config)
    require(
        not is_sweep or trainer.world_size == 1,
        "A sweep's jobs cannot use several devices each. Set trainer.devices=1, or drop -m.",
    )
    seed_everything(config.seed, workers=True, verbose=False)
    module, corpus = build_captioning_module(config, data)
    stage = TaggerStage(config, module.backbone, data) if module.decoder.uses_labels else None

    device, backbone = trainer.strategy.root_device, module.backbone
    if backbone.finetune:
        photos = PhotoReader(backbone.preprocessing)
    else:
        photos = PhotoReader.cached(backbone.to(device), [*records["train"], *records["val"]])
    if stage:
        module.captioner.tagger = stage.train(device)
    data.connect(corpus, photos, stage and stage.predicted_labels())

    facts = _facts(module.captioner, trainer)
    if is_first_process:
        run_folder.claim(folder, config)
        note(
            f"Training {config.name} ({facts['parameters']:,} parameters, "
            f"{len(corpus.vocabulary.words):,} words) on {len(records['train']):,} photos, "
            f"{device.type} {trainer.precision}, in {folder}"
        )
    seed_everything(config.seed, workers=True, verbose=False)  # whether or not a stage was cached
    trainer.fit(module, datamodule=data)
    if not trainer.is_global_zero:
        return None
    more = {"model": facts} | ({"tagger": stage.report()} if stage else {})
    metrics = write_results(config, data, device, more)
    for logger in trainer.loggers:
        logger.log_metrics(
            {f"test/{k}": v for k, v in metrics["test"].items()}, trainer.global_step
        )
        logger.finalize("success")
    return metrics


def _settle(config: DictConfig) -> DictConfig:
    config = copy.deepcopy(config)
    OmegaConf.set_struct(config, False)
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
    require(
        config.trainer.max_epochs != 0 and config.trainer.max_steps != 0,
        "trainer.max_epochs and max_steps cannot be 0. To score a model, use `tuwen evaluate`.",
    )
    return config


def _choose_monitor(config: DictConfig, different_photos: int) -> None:
    require_choice("monitor", config.monitor, MONITORS)
    if config.monitor == "val/cider" and different_photos < 2:
        note("CIDEr needs two different validation photos, so ROUGE-L chooses the best epoch.")
        config.monitor = "val/rouge_l"
    config.monitor_mode = "min" if config.monitor == "val/loss" else "max"


def _facts(captioner: Captioner, trainer: Trainer) -> dict[str, Any]:
    networks = (captioner.decoder, captioner.backbone)
    trained = [p for network in networks for p in network.parameters() if p.requires_grad]
    return {
        "parameters": sum(parameter.numel() for parameter in trained),
        "vocabulary": len(captioner.vocabulary.words),
        "training_precision": trainer.precision,
    }
