"""The parts of a run that are particular to captioning."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from tuwen.console import note
from tuwen.data.batches import PhotoReader
from tuwen.errors import require
from tuwen.experiment.building import blaming, build, factory, plain
from tuwen.experiment.monitors import choose_monitor
from tuwen.experiment.tagging import TaggerStage
from tuwen.experiment.task import Task
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import Evaluation, evaluate
from tuwen.pipelines.fine_tuning import copy_weights
from tuwen.pipelines.model_hub import is_repository_id
from tuwen.pipelines.storage import load_model
from tuwen.text.corpus import Corpus
from tuwen.training.optimization import Optimization, RestartedSchedule
from tuwen.training.parts import Parts
from tuwen.training.self_critical import SelfCritical
from tuwen.vision import regions


class CaptionTask(Task):
    def __init__(self, config: DictConfig, data: Any) -> None:
        self.config, self.data, self.records = config, data, data.load()
        choose_monitor(config, [record.captions for record in self.records["val"]])
        self.training_set = f"{len(self.records['train']):,} photos"
        self.stage: TaggerStage | None = None

    def prepare(self, device: torch.device) -> Any:
        """All that can refuse a setting is built before the stages, which take long."""
        seed_everything(self.config.seed, verbose=False)
        module, self.corpus = build_captioning_module(self.config, self.data)
        backbone = module.backbone.to(device)
        if isinstance(backbone, regions.RegionBackbone):
            every = [record.path for records in self.records.values() for record in records]
            backbone.preprocessing.require_files().require_all(every)
        if module.decoder.uses_labels:
            self.stage = TaggerStage(self.config, backbone, self.data)
        if backbone.finetune:
            photos = PhotoReader(backbone.preprocessing)
        else:
            photos = PhotoReader.cached(backbone, [*self.records["train"], *self.records["val"]])
        if self.stage:
            module.captioner.tagger = self.stage.train(device)
        self.data.connect(self.corpus, photos, self.stage and self.stage.predicted_labels())
        return module

    def describe_start(self, module: Any) -> dict[str, Any]:
        if not self.config.init_from:
            return {}
        protocol, tokenizer = self.data.protocol("val"), self.config.scoring.tokenizer
        module.eval()
        scores = evaluate(module.captioner, self.records["val"], protocol, tokenizer, False).scores
        module.train()
        note(f"val before training: {scores.summary()}")
        name = Path(str(self.config.init_from).removesuffix("/model")).name
        return {"started_from": {"name": name, "val": scores.values}}

    def exported(self, device: torch.device) -> Captioner:
        captioner = super().exported(device)
        if captioner.region_backbones():  # a model's folder holds no path
            captioner.read_regions(self.config.backbone.path)
        return captioner

    def evaluate(self, captioner: Captioner, split: str) -> Evaluation:
        protocol = self.data.protocol(split)
        return evaluate(captioner, self.records[split], protocol, **self.config.scoring)

    def stage_reports(self) -> dict[str, Any]:
        return {"tagger": self.stage.report()} if self.stage else {}


def build_captioning_module(config: DictConfig, data: Any) -> tuple[Any, Corpus]:
    start = _starting_model(config) if config.init_from else None
    captions = [text for record in data.checked.records["train"] for text in record.captions]
    search, schedule = build("search", config.search), build("scheduler", config.scheduler)
    scoring = choose_tokenizer(config.scoring.tokenizer, captions)
    backbone = build("backbone", config.backbone)
    has_weights = config.backbone.pretrained or config.backbone.weights
    if not has_weights and backbone.source not in ("tuwen", regions.SOURCE):
        note(f"{backbone.name} starts from random weights, as backbone.pretrained is false.")
    with blaming("text"):
        vocabulary = start.vocabulary if start else None
        corpus = Corpus(captions, data.language, vocabulary=vocabulary, **plain(config.text))
    critic = _self_critical(config, corpus, data) if config.get("self_critical") else None
    if critic:
        schedule = RestartedSchedule(
            **asdict(schedule), first_epochs=critic.after_epochs, scale=critic.lr_scale
        )
    optimization = Optimization(
        factory("optimizer", config.optimizer), schedule, config.backbone_lr_scale
    )
    search.steering(corpus.vocabulary, corpus.tokenizer)  # refuses an unknown word
    limits = config.trainer.max_epochs, config.trainer.max_steps
    require(
        not config.get("scheduled_sampling") or any((limit or 0) > 0 for limit in limits),
        "scheduled_sampling grows towards the last step. Set trainer.max_epochs or max_steps.",
    )
    parts = Parts(
        *(backbone, corpus, search, optimization, config.label_smoothing, scoring),
        scheduled_sampling=config.get("scheduled_sampling", 0.0),
        self_critical=critic,
    )
    module = build("model", config.model, parts=parts)
    module.build_optimizer()  # refuses a wrong setting
    if start:
        copy_weights(start, module.captioner, config.init_from)
    return module, corpus


def _starting_model(config: DictConfig) -> Captioner:
    is_own = not config.model._target_.startswith("lightning_modules.")
    is_trusted = is_own and not is_repository_id(config.init_from)
    return load_model(config.init_from, "cpu", allow_custom_code=is_trusted, kind="captioner")


def _self_critical(config: DictConfig, corpus: Corpus, data: Any) -> SelfCritical:
    require(
        config.init_from or config.self_critical.get("after_epochs"),
        "Self-critical training starts from a model that can already write. Train one without "
        "it and add init_from=ITS_RUN, or set self_critical.after_epochs.",
    )
    require(
        data.batch_unit == "photo",
        "The self-critical reward needs all of a photo's captions. Keep data.batch_unit=photo.",
    )
    photos = [record.captions for record in data.checked.records["train"]]
    encoded = iter(corpus.encode([text for captions in photos for text in captions]))
    return build(
        "self_critical",
        config.self_critical,
        references=[list(islice(encoded, len(captions))) for captions in photos],
        vocabulary_size=len(corpus.vocabulary),
        max_length=config.search.max_length,
    )
