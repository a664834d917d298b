"""A captioner's Lightning module from its config, fresh or from saved weights."""

from typing import Any

from omegaconf import DictConfig

from tuwen.errors import require
from tuwen.experiment.building import blaming, build, factory, plain
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.storage import load_model
from tuwen.text.corpus import Corpus
from tuwen.training.optimization import Optimization
from tuwen.training.parts import Parts


def build_captioning_module(config: DictConfig, data: Any) -> tuple[Any, Corpus]:
    start = load_model(config.init_from, "cpu") if config.init_from else None
    captions = [text for record in data.checked.records["train"] for text in record.captions]
    search, schedule = build("search", config.search), build("scheduler", config.scheduler)
    scoring = choose_tokenizer(config.scoring.tokenizer, captions)
    backbone = build("backbone", config.backbone)
    with blaming("text"):
        vocabulary = start.vocabulary if start else None
        corpus = Corpus(captions, data.language, vocabulary=vocabulary, **plain(config.text))
    optimization = Optimization(
        factory("optimizer", config.optimizer), schedule, config.backbone_lr_scale
    )
    parts = Parts(backbone, corpus, search, optimization, config.label_smoothing, scoring)
    module = build("model", config.model, parts=parts)
    optimization.build(module.own_parameters(), backbone.parameters())  # refuses a wrong setting
    if start:
        _copy_weights(start, module.captioner, config.init_from)
    return module, corpus


def _copy_weights(source: Captioner, target: Captioner, path: str) -> None:
    try:
        target.decoder.load_state_dict(source.decoder.state_dict())
        if target.backbone.finetune or not source.backbone.is_published:
            target.backbone.load_state_dict(source.backbone.state_dict())
            target.backbone.is_published = False
        fits = (source.backbone.name, source.tokenizer) == (target.backbone.name, target.tokenizer)
    except RuntimeError:
        fits = False
    require(
        fits,
        f"init_from={path} does not fit this run. Use the experiment, preset, backbone, tokenizer "
        "and model sizes that it was trained with; its model.json lists them.",
    )
