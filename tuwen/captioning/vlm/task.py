"""Fine-tuning a pretrained vision-language model, as a task."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from tuwen.captioning.evaluation import CaptionEvaluation, caption_evaluator
from tuwen.captioning.pipeline import Caption
from tuwen.captioning.report import caption_card, caption_examples, write_report
from tuwen.captioning.vlm.batches import VLMDataset
from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.captioning.vlm.generation import GREEDY, checkpoint_rules, default_search
from tuwen.captioning.vlm.lora import Lora
from tuwen.captioning.vlm.prompter import blank_photo
from tuwen.captioning.vlm.storage import build_vlm, load_adapter, store_adapter, trainable
from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.records import SPLITS
from tuwen.decoding.search import Search
from tuwen.errors import UserError, require, require_counts
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.storage.files import read_json
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import DESCRIPTION, Stored
from tuwen.storage.model_hub import ADAPTER_WEIGHTS
from tuwen.targets import Settings, make
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.seeds import seed_all
from tuwen.training.task import Plan, Setup, Task

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@dataclass(kw_only=True)
class VLMTask(Task[PhotoData, VLMCaptioner, CaptionEvaluation]):
    """conf/model/vlm_lora.yaml explains the settings."""

    search: Settings = field(default_factory=GREEDY.copy)
    label_smoothing: float = 0.0
    init_from: str | Path | None = None
    exported: str | Path | None = None  # where the run keeps its model, whose base a resume takes
    compares_untuned: bool = True
    prompt: str | None = None  # this and `tiling` replace the model's own, in evaluation
    tiling: bool | None = None

    data_type, starts_trained = PhotoData, True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._cut: dict[str, int] = {}  # of the training captions

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: Any) -> Self:
        own = {name: options.pop(name, None) for name in ("prompt", "tiling")}
        return replace(
            super().for_evaluation(scoring, run, **options), compares_untuned=False, **own
        )

    def plan(self, data: PhotoData, monitor: str) -> Plan:
        records = data.photos_of()
        monitor = choose_monitor(monitor, [record.captions for record in records["val"]])
        return Plan(f"{len(records['train']):,} photos", monitor)

    def parts(self, setup: Setup[PhotoData], network: Settings) -> dict[str, Any]:
        own = dict(network)
        captions = [text for record in setup.data.photos_of()["train"] for text in record.captions]
        scoring = choose_tokenizer(self.scoring.get("tokenizer", "auto"), captions)
        search = {name: value for name, value in self.search.items() if value is not None}
        make("search", search, Search)  # a mistake is refused before a download
        lora = make("model.lora", own.pop("lora", {}), Lora)
        base = {"name": str(own.pop("base", SMOL_VLM)), "revision": own.pop("revision", None)}
        if self.exported and (file := Path(self.exported, DESCRIPTION)).is_file():
            base = read_json(file)["base"] | {"name": base["name"]}
            if (weights := file.with_name(ADAPTER_WEIGHTS)).is_file():
                lora = lora.as_trained(safetensors.torch.load_file(weights))
        asked = {name: own.pop(name) for name in own.keys() & {"prompt", "tiling", "precision"}}
        is_trusted = own.pop("allow_remote_code", False)
        if self.init_from:
            model = load_model(
                self.init_from, setup.device, is_trusted, asked.get("precision"), "captioner"
            )
            require(
                isinstance(model, VLMCaptioner),
                f"init_from={self.init_from} is not an adapter or a vision-language model.",
            )
            model = model.prompted(asked.get("prompt"), asked.get("tiling"))
        else:
            description = {"base": base, "device": setup.device, **asked}
            model = build_vlm(description, {}, Path(), is_trusted, None)
        seed_all(self.seed)
        if not (model := trainable(model, lora)):
            raise UserError(
                f"init_from={self.init_from} is not an adapter with these model.lora settings. "
                "Give the rank, alpha and targets in its adapter_config.json. Only plain LoRA on "
                "the text side trains further."
            )
        model.search = make("search", default_search(model.network) | search, Search)
        objective = {"label_smoothing": self.label_smoothing, "scoring_tokenizer": scoring}
        return {"captioner": model, "optimization": self.optimization(), **objective, **own}

    def datasets(
        self, model: VLMCaptioner, setup: Setup[PhotoData], max_tokens: int | None
    ) -> dict[str, VLMDataset]:
        """Runs the stage. A caption that is cut gets no end, which would teach stopping early."""
        limit = model.prompter.room(model.prompter.inputs(blank_photo()))
        cause = f"the {limit:,} tokens that the model has room for"
        if max_tokens is not None:
            require_counts(max_tokens=max_tokens)
            if max_tokens < limit:
                limit, cause = max_tokens, f"model.max_tokens={max_tokens}"
        splits, datasets = setup.data.photos_of(), {}
        read = model.to(setup.device).input_reader([r for split in SPLITS for r in splits[split]])
        for split in ("train", "val"):
            rows = [(record, model.prompter.answers(record.captions)) for record in splits[split]]
            if long := sum(len(each) > limit for _, answers in rows for each in answers):
                note(f"{long:,} {split} captions are cut to {cause}.")
            if split == "train":
                self._cut["training"] = long
            rows = [(record, [each[:limit] for each in answers]) for record, answers in rows]
            if (split, setup.data.batch_unit) == ("train", "caption"):
                rows = [(record, [each]) for record, answers in rows for each in answers]
            datasets[split] = VLMDataset(rows, read)
        return datasets

    def store(self, model: VLMCaptioner) -> Stored:
        return store_adapter(model)

    def load_export(self, folder: Path, trained: VLMCaptioner) -> VLMCaptioner:
        """Into the trained model itself, since a second base may not fit in memory."""
        load_adapter(trained, safetensors.torch.load_file(folder / ADAPTER_WEIGHTS))
        return trained

    def evaluator(
        self, model: VLMCaptioner, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Any, CaptionEvaluation]:
        """On the test split of a run, the base model captions each photo too."""
        model, records = model.prompted(self.prompt, self.tiling), data.photos_of([split])[split]
        own = caption_evaluator(model, records, data.protocol(split), **self.standard_scoring)
        if not (self.compares_untuned and model.adapter and split == "test"):
            return own

        def generate(rows: Sequence[int]) -> list[tuple[Caption, Caption]]:
            with model.adapter.disable_adapter():
                untuned = own.generate(rows)
            return list(zip(own.generate(rows), untuned, strict=True))

        def score(pairs: Mapping[int, tuple[Caption, Caption]]) -> CaptionEvaluation:
            tuned, untuned = (own.score({n: p[side] for n, p in pairs.items()}) for side in (0, 1))
            tuned.scores.baselines["untuned"] = untuned.scores.values
            return replace(tuned, untuned=untuned.captions)

        return Evaluator(own.size, generate, own.predict, score)

    def facts(
        self, model: VLMCaptioner, evaluations: Mapping[str, CaptionEvaluation]
    ) -> dict[str, object]:
        asked = model.prompted(self.prompt, self.tiling).prompter
        about = {**asdict(model.base), "prompt": asked.prompt, "tiling": asked.tiling}
        about["precision"] = model.loaded_precision
        if rules := checkpoint_rules(model.network):
            about["generation_config"] = rules
        cut = {split: found.cut for split, found in evaluations.items()}
        for split, found in evaluations.items():
            if found.untuned:
                cut[f"{split}, untuned"] = sum(caption.is_cut for caption in found.untuned)
        return {"search": asdict(model.search), "base_model": about, "cut": cut | self._cut}

    write_report, model_card = staticmethod(write_report), staticmethod(caption_card)
    examples = staticmethod(caption_examples)
