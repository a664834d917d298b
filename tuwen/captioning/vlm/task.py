"""Fine-tuning a pretrained vision-language model, as a task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import torch

from tuwen.captioning.evaluation import CaptionEvaluation, caption_evaluator, caption_workloads
from tuwen.captioning.pipeline import Caption
from tuwen.captioning.report import caption_card, caption_examples, write_report
from tuwen.captioning.vlm.captioner import VLMCaptioner
from tuwen.captioning.vlm.storage import store_adapter
from tuwen.data.description import PhotoData
from tuwen.pretrained.generation import GREEDY, checkpoint_rules
from tuwen.pretrained.task import AdapterTask
from tuwen.storage.model_folder import Stored
from tuwen.targets import Settings
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.task import Plan

Pair = tuple[Caption, Caption]  # with the adapter and without it


@dataclass(kw_only=True)
class VLMTask(AdapterTask[PhotoData, VLMCaptioner, CaptionEvaluation]):
    """conf/model/vlm_lora.yaml explains the settings."""

    search: Settings = field(default_factory=GREEDY.copy)
    compares_untuned: bool = True

    data_type, kind = PhotoData, "captioner"

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: object) -> Self:
        return replace(super().for_evaluation(scoring, run, **options), compares_untuned=False)

    def plan(self, data: PhotoData, monitor: str) -> Plan:
        records = data.photos_of()
        monitor = choose_monitor(monitor, [record.captions for record in records["val"]])
        return Plan(f"{len(records['train']):,} photos", monitor)

    def store(self, model: VLMCaptioner) -> Stored:
        return store_adapter(model)

    def evaluator(
        self, model: VLMCaptioner, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Caption, CaptionEvaluation] | Evaluator[Pair, CaptionEvaluation]:
        """On the test split of a run, the base model captions each photo too."""
        model, records = model.prompted(self.prompt, self.tiling), data.photos_of([split])[split]
        own = caption_evaluator(model, records, data.protocol(split), **self.standard_scoring)
        if not (self.compares_untuned and model.adapter and split == "test"):
            return own

        def generate(rows: Sequence[int]) -> list[Pair]:
            with model.adapter.disable_adapter():
                untuned = own.generate(rows)
            return list(zip(own.generate(rows), untuned, strict=True))

        def score(pairs: Mapping[int, Pair]) -> CaptionEvaluation:
            tuned, untuned = (own.score({n: p[side] for n, p in pairs.items()}) for side in (0, 1))
            tuned.scores.baselines["untuned"] = untuned.scores.values
            return replace(tuned, untuned=untuned.captions)

        return Evaluator(own.size, generate, own.predict, score)

    def facts(
        self, model: VLMCaptioner, evaluations: Mapping[str, CaptionEvaluation]
    ) -> dict[str, object]:
        about = model.prompted(self.prompt, self.tiling).facts()
        if rules := checkpoint_rules(model.network):
            about["generation_config"] = rules
        cut = {split: found.cut for split, found in evaluations.items()}
        for split, found in evaluations.items():
            if found.untuned:
                cut[f"{split}, untuned"] = sum(caption.is_cut for caption in found.untuned)
        return {"search": asdict(model.search), "base_model": about, "cut": cut}

    write_report, model_card = staticmethod(write_report), staticmethod(caption_card)
    examples = staticmethod(caption_examples)

    def workloads(self, model: VLMCaptioner, evaluation: CaptionEvaluation) -> Iterator[Work]:
        return caption_workloads(model.prompted(self.prompt, self.tiling), evaluation)
