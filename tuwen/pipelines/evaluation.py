"""A trained model on a split of captioned photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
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
from tuwen.pipelines.captioner import Caption, Captioner, Encoder
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features
from tuwen.vision.regions import RegionBackbone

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
    generator = torch.Generator(captioner.backbone.device).manual_seed(0)
    captions: list[Caption] = []
    for encode in _encoders(records, "captions"):
        found = captioner.describe(captioner.see(encode)[0], None, generator)
        captions += [best for best, *_ in found]
    references = {record.name: record.captions for record in records}
    candidates = {name: caption.text for name, caption in zip(references, captions, strict=True)}
    scores = score_captions(references, candidates, tokenizer, meteor)
    scores.protocol.update(protocol)
    return Evaluation(records, captions, scores)


def label_probabilities(tagger: Tagger, records: Sequence[Record]) -> Tensor:
    batches = _encoders(records, "labels")
    return torch.cat([tagger.probabilities(encode(tagger.backbone)) for encode in batches])


def metrics_of(scores: dict[str, Any], **more: Any) -> dict[str, Any]:
    """The contents of metrics.json."""
    return {
        **{split: found.values for split, found in scores.items()},
        "protocol": {split: found.protocol for split, found in scores.items()},
        **more,
        "format_version": METRICS_FORMAT_VERSION,
    }


def _encoders(records: Sequence[Record], purpose: str) -> Iterator[Encoder]:
    """One for each batch."""

    @cache
    def reader(backbone: Backbone) -> PhotoReader:
        if backbone.is_published or isinstance(backbone, RegionBackbone):
            return PhotoReader.cached(backbone, records)
        return PhotoReader(backbone.preprocessing)  # nothing would use one run's features again

    def encode(batch: Sequence[Record], backbone: Backbone) -> Features:
        return backbone.features_of(reader(backbone)(batch))

    starts = range(0, len(records), BATCH_SIZE)
    for start in progress(starts, purpose, len(starts), unit="batch"):
        yield cache(partial(encode, records[start : start + BATCH_SIZE]))
