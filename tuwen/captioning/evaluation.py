"""A captioner on a split of captioned photos."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from tuwen.captioning.batches import record_encoders
from tuwen.captioning.networks.tagger import Tagger
from tuwen.captioning.pipeline import Caption, Captioner
from tuwen.console import note, progress
from tuwen.data.records import Record
from tuwen.metrics.captions import score_captions
from tuwen.metrics.samples import Sample
from tuwen.storage.files import write_json, write_json_lines
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluation, Evaluator, batches_of


@dataclass(frozen=True)
class CaptionEvaluation(Evaluation):
    records: Sequence[Record]
    captions: list[Caption]
    untuned: Sequence[Caption] = ()  # of the model that it was fine-tuned from

    @property
    def cut(self) -> int:
        return sum(caption.is_cut for caption in self.captions)

    def samples(self) -> Iterator[Sample]:
        for record, caption in zip(self.records, self.captions, strict=True):
            yield Sample(record.name, caption.text, record.captions, [record.path], record.columns)

    def write_predictions(self, folder: Path) -> None:
        """With the references beside them, so that `tuwen score` can repeat the scores."""
        write_json_lines(
            folder / "predictions.jsonl", map(_prediction, self.records, self.captions)
        )
        if self.untuned:  # for `tuwen compare`
            write_json_lines(folder / "untuned.jsonl", map(_prediction, self.records, self.untuned))
        write_json(folder / "references.json", {r.name: r.captions for r in self.records})


def caption_evaluator(
    captioner: Captioner,
    records: Sequence[Record],
    protocol: Mapping[str, object],
    tokenizer: str = "auto",
    meteor: bool = True,
) -> Evaluator[Caption, CaptionEvaluation]:
    def predict(rows: Sequence[int]) -> list[dict[str, object]]:
        return list(map(_prediction, (records[n] for n in rows), generate(rows)))

    def score(captions: Mapping[int, Caption]) -> CaptionEvaluation:
        references = {records[n].name: records[n].captions for n in captions}
        candidates = {records[n].name: caption.text for n, caption in captions.items()}
        scores = score_captions(references, candidates, tokenizer, meteor)
        scores.protocol.update(protocol)
        found = CaptionEvaluation(scores, [records[n] for n in captions], [*captions.values()])
        if found.cut:
            note(
                f"{found.cut:,} of {len(captions):,} captions were cut before their end, under "
                f"search.max_length={captioner.search.max_length}, and are marked so."
            )
        return found

    generate = captioner.for_records(records)
    return Evaluator(len(records), generate, predict, score)


def evaluate(
    captioner: Captioner,
    records: Sequence[Record],
    protocol: Mapping[str, object],
    tokenizer: str = "auto",
    meteor: bool = True,
) -> CaptionEvaluation:
    return caption_evaluator(captioner, records, protocol, tokenizer, meteor).run()


def caption_workloads(model: Captioner, evaluation: CaptionEvaluation) -> Iterator[Work]:
    return (Work(partial(model.caption, record.path, seed=0)) for record in evaluation.records)


def label_probabilities(tagger: Tagger, records: Sequence[Record]) -> Tensor:
    encoder_of, batches = record_encoders(records), batches_of(len(records))
    shown = progress(batches, "labels", len(batches), unit="batch")
    return torch.cat([tagger.probabilities(encoder_of(rows)(tagger.backbone)) for rows in shown])


def _prediction(record: Record, caption: Caption) -> dict[str, object]:
    cut = {"cut": True} if caption.is_cut else {}
    return {"image": str(record.path), "caption": caption.text, **cut}
