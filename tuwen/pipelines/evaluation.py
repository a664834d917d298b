"""A trained model on a split of captioned photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tuwen.console import progress
from tuwen.data.batches import PhotoReader
from tuwen.data.records import Record
from tuwen.files import json_line, write_json, write_text
from tuwen.metrics.captions import Scores, score_captions
from tuwen.networks.tagger import Tagger
from tuwen.pipelines.captioner import Caption, Captioner
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features

BATCH_SIZE = 32
METRICS_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    records: Sequence[Record]
    captions: list[Caption]
    scores: Scores

    def samples(self) -> Iterator[str]:
        for record, caption in zip(self.records, self.captions, strict=True):
            yield f"{record.name}: {caption.text}  (reference: {record.captions[0]})"

    def write_predictions(self, folder: Path) -> None:
        """With the references beside them, so that `tuwen score` can repeat the scores."""
        lines = [
            json_line({"image": str(record.path), "caption": caption.text}) + "\n"
            for record, caption in zip(self.records, self.captions, strict=True)
        ]
        write_text(folder / "predictions.jsonl", "".join(lines))
        write_json(folder / "references.json", {r.name: r.captions for r in self.records})


def evaluate(
    captioner: Captioner,
    records: Sequence[Record],
    protocol: dict[str, Any],
    tokenizer: str = "auto",
    meteor: bool = True,
) -> Evaluation:
    tagger = captioner.tagger
    labels = tagger.words(label_probabilities(tagger, records)) if tagger else None
    generator = torch.Generator(captioner.backbone.device).manual_seed(0)
    captions: list[Caption] = []
    for features in _features(captioner.backbone, records, "captions"):
        batch_labels = labels and labels[len(captions) : len(captions) + BATCH_SIZE]
        found = captioner.describe(captioner.with_labels(features, batch_labels), None, generator)
        captions += [best for best, *_ in found]
    references = {record.name: record.captions for record in records}
    candidates = {name: caption.text for name, caption in zip(references, captions, strict=True)}
    scores = score_captions(references, candidates, tokenizer, meteor)
    scores.protocol.update(protocol)
    return Evaluation(records, captions, scores)


def label_probabilities(tagger: Tagger, records: Sequence[Record]) -> Tensor:
    batches = _features(tagger.backbone, records, "labels")
    return torch.cat([tagger.probabilities(features) for features in batches])


def metrics_of(scores: dict[str, Any], **more: Any) -> dict[str, Any]:
    """The contents of metrics.json."""
    return {
        **{split: found.values for split, found in scores.items()},
        "protocol": {split: found.protocol for split, found in scores.items()},
        **more,
        "format_version": METRICS_FORMAT_VERSION,
    }


def _features(backbone: Backbone, records: Sequence[Record], purpose: str) -> Iterator[Features]:
    """Weights that belong to one run stay out of the cache, where nothing would use them again."""
    is_cached = backbone.is_published
    read = (
        PhotoReader.cached(backbone, records) if is_cached else PhotoReader(backbone.preprocessing)
    )
    starts = range(0, len(records), BATCH_SIZE)
    for start in progress(starts, purpose, len(starts), unit="batch"):
        yield backbone.features_of(read(records[start : start + BATCH_SIZE]))
