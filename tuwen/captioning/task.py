"""Captioning as a task."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self, cast

import torch

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.evaluation import (
    CaptionEvaluation,
    caption_evaluator,
    caption_workloads,
    evaluate,
)
from tuwen.captioning.networks.sentence_memory import SentenceMemory
from tuwen.captioning.pipeline import Caption, Captioner
from tuwen.captioning.report import caption_card, caption_examples, write_report
from tuwen.captioning.self_critical import SelfCritical
from tuwen.captioning.sentences import require_text_tower, training_records
from tuwen.captioning.storage import store_captioner
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.decoding.search import Search
from tuwen.errors import require, require_fractions
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import Stored
from tuwen.storage.model_hub import is_repository_id
from tuwen.targets import Settings, make
from tuwen.text.corpus import Corpus
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.optimization import Optimization, RestartedSchedule
from tuwen.training.task import Plan, Setup, Task
from tuwen.vision import regions
from tuwen.vision.backbone import INCEPTION, Backbone


@dataclass(kw_only=True)
class CaptionTask(Task[PhotoData, Captioner, CaptionEvaluation]):
    """conf/config.yaml explains the settings."""

    backbone: Settings = field(default_factory=INCEPTION.copy)
    backbone_lr_scale: float = 1.0
    text: Settings = field(default_factory=dict)
    search: Settings = field(default_factory=dict)
    tagger: Settings | None = None
    sentence_memory: Settings | None = None
    label_smoothing: float = 0.0
    scheduled_sampling: float = 0.0
    self_critical: Settings | None = None
    init_from: str | Path | None = None
    trainer_limits: Sequence[int | None] = (1,)  # of epochs and steps
    module_class: str = "lightning_modules."  # with one of their own, users trust their own models

    data_type, learns_from_sentences = PhotoData, True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fractions(label_smoothing=self.label_smoothing)
        require_fractions(scheduled_sampling=self.scheduled_sampling)
        require(
            not self.scheduled_sampling or any((limit or 0) > 0 for limit in self.trainer_limits),
            "scheduled_sampling grows towards the last step. Set trainer.max_epochs or max_steps.",
        )

    @property
    def starts_trained(self) -> bool:
        return bool(self.init_from)

    @classmethod
    def for_evaluation(
        cls, scoring: Settings, run: Settings, regions: object = None, **options: object
    ) -> Self:
        path = regions or run.get("backbone.path")
        task = super().for_evaluation(scoring, run, **options)
        return replace(task, backbone={"path": path}, unsupported={})

    def has_unused_parameters(self) -> bool:
        return bool(self.backbone.get("finetune"))  # DINOv2 never uses its mask token

    def plan(self, data: PhotoData, monitor: str) -> Plan:
        records, path = data.photos_of(), self.backbone.get("path")
        monitor = choose_monitor(monitor, [record.captions for record in records["val"]])
        paths = {"backbone.path": str(Path(str(path)).expanduser().absolute())} if path else {}
        paths |= {"data.sentences": str(data.sentences)} if data.sentences else {}
        training_set = f"{len(records['train']):,} photos"
        if alone := sum(len(record.captions) for record in data.captions_without_photos):
            training_set += f" and {alone:,} sentences"
        return Plan(training_set, monitor, paths)

    def build_backbone(self) -> Backbone:
        backbone: Backbone = make("backbone", self.backbone, Backbone)
        has_weights = self.backbone.get("pretrained", True) or self.backbone.get("weights")
        if not has_weights and backbone.source not in ("tuwen", regions.SOURCE):
            note(f"{backbone.name} starts from random weights, as backbone.pretrained is false.")
        return backbone

    def build_search(self, language: str) -> Search:
        """Chinese has no articles, so under `auto` its captions can repeat no word at all."""
        is_auto = self.search.get("no_repeat_ngram") == "auto"
        chosen = {"no_repeat_ngram": 1 if language == "zh" else 2} if is_auto else {}
        return make("search", {**self.search, **chosen}, Search)

    def build_memory(
        self, backbone: Backbone, data: PhotoData, start: DecoderCaptioner | None
    ) -> SentenceMemory | None:
        """That of the starting model, or an empty one if some captions have no photos."""
        if not (start and start.memory) and not data.captions_without_photos:
            return None
        require_text_tower(self.backbone)
        if start:
            require(
                start.memory,
                f"init_from={self.init_from} reads a photo's regions, so it cannot learn from "
                "sentences. Leave init_from out, or start from zh or another that did.",
            )
            return start.memory
        size = backbone.shape.vector_size
        return make("sentence_memory", self.sentence_memory, SentenceMemory, vector_size=size)

    def optimization(self) -> Optimization:
        plain, objective = super().optimization(), self.self_critical
        schedule = plain.schedule
        if objective:
            after, scale = objective.get("after_epochs", 0), objective.get("lr_scale", 1.0)
            schedule = RestartedSchedule(**asdict(schedule), first_epochs=after, scale=scale)
        return Optimization(plain.optimizer, schedule, self.backbone_lr_scale)

    def build_self_critical(
        self, corpus: Corpus, search: Search, data: PhotoData
    ) -> SelfCritical | None:
        if not self.self_critical:
            return None
        require(
            self.init_from or self.self_critical.get("after_epochs"),
            "Self-critical training starts from a model that can already caption. Train one "
            "without it and add init_from=ITS_RUN, or set self_critical.after_epochs.",
        )
        require(
            data.batch_unit == "photo",
            "The self-critical reward needs all of a photo's captions. Keep data.batch_unit=photo.",
        )
        photos = [record.captions for record in training_records(data)]
        encoded = iter(corpus.encode([text for captions in photos for text in captions]))
        references = [list(islice(encoded, len(captions))) for captions in photos]
        sizes = {"vocabulary_size": len(corpus.vocabulary), "max_length": search.max_length}
        return make(
            "self_critical", self.self_critical, SelfCritical, references=references, **sizes
        )

    def store(self, model: Captioner) -> Stored:
        return store_captioner(cast(DecoderCaptioner, model))

    def evaluator(
        self, model: Captioner, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Caption, CaptionEvaluation]:
        self.find_regions(model)
        records = data.photos_of([split])[split]
        model.require_language(data.language, data.name)
        return caption_evaluator(model, records, data.protocol(split), **self.standard_scoring)

    def describe_start(self, model: Captioner, setup: Setup[PhotoData]) -> dict[str, object]:
        if not self.init_from:
            return {}
        photos = setup.data.photos_of()["val"]
        scores = evaluate(model, photos, {}, self.scoring_tokenizer, False).scores
        note(f"val before training: {scores.summary()}")
        name = Path(str(self.init_from).removesuffix("/model")).name
        return {"started_from": {"name": name, "val": scores.values}}

    def facts(
        self, model: Captioner, evaluations: Mapping[str, CaptionEvaluation]
    ) -> dict[str, object]:
        cut = {split: found.cut for split, found in evaluations.items()}
        return {"search": asdict(model.search), "cut": cut}

    write_report, model_card = staticmethod(write_report), staticmethod(caption_card)
    examples, workloads = staticmethod(caption_examples), staticmethod(caption_workloads)

    def find_regions(self, model: Captioner) -> None:
        if path := self.backbone.get("path"):  # a stored model holds none
            cast(DecoderCaptioner, model).read_regions(path)

    def starting_model(self) -> DecoderCaptioner | None:
        if not self.init_from:
            return None
        is_own = not self.module_class.startswith("lightning_modules.")
        is_trusted = is_own and not is_repository_id(self.init_from)
        start = load_model(self.init_from, "cpu", is_trusted, kind="captioner")
        require(
            isinstance(start, DecoderCaptioner),
            f"init_from={self.init_from} is a vision-language model. Use experiment=vlm_lora.",
        )
        return start
