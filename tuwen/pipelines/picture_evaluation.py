"""A trained painter on a split of captioned photos, beside real photos and chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tuwen.console import progress
from tuwen.data.picture_batches import Prompt, choose_prompts, group_numbers
from tuwen.data.records import Record
from tuwen.errors import require, require_counts
from tuwen.files import json_line, write_text
from tuwen.metrics.distances import PictureScores, score_features
from tuwen.metrics.picture_networks import BackboneNetwork, PictureNetwork, picture_network
from tuwen.metrics.retrieval import r_precision
from tuwen.pipelines.painter import Painter
from tuwen.pipelines.picture_files import picture_line, save_picture
from tuwen.stages import fingerprint
from tuwen.text.chinese import language_of
from tuwen.vision.backbone import Backbone
from tuwen.vision.pixel_cache import middle_square
from tuwen.vision.text_matching import embed_texts, require_siglip

KEPT_PICTURES, NOISE_PICTURES = 48, 256


@dataclass(frozen=True)
class PictureEvaluation:
    prompts: Sequence[Prompt]  # the first few
    pictures: list[Image.Image]
    scores: PictureScores

    def samples(self) -> Iterator[str]:
        return iter([])  # pictures are in the report

    def write_predictions(self, folder: Path) -> None:
        saved = [(p, save_picture(p, folder.absolute() / "pictures")) for p in self.pictures]
        lines = (json_line(picture_line(picture, path)) + "\n" for picture, path in saved)
        write_text(folder / "predictions.jsonl", "".join(lines))


class PictureJudge:
    """conf/model/dfgan_cbam.yaml explains the settings."""

    def __init__(
        self,
        device: torch.device,
        network: str,
        weights: str | None,
        samples: int,
        val_samples: int,
        r_precision: str | None,
        r_precision_samples: int,
        **_for_captions: object,
    ) -> None:
        require_counts(2, samples=samples, val_samples=val_samples)
        require_counts(2, r_precision_samples=r_precision_samples)
        self.samples, self.val_samples, self.device = samples, val_samples, device
        self.matcher, self.matched_samples = r_precision, r_precision_samples
        self.network = picture_network(network, weights, device)

    def prompts(self, records: Sequence[Record], split: str) -> list[Prompt]:
        require(len(records) >= 2, f"A distance needs two {split} photos. Give that split more.")
        return choose_prompts(records, self.val_samples if split == "val" else self.samples)

    def real_features(
        self, records: Sequence[Record], size: int, network: PictureNetwork | None = None
    ) -> Tensor:
        """Of the photos at the size that the painter draws."""
        pictures = {record.key: record.picture for record in records}
        return (network or self.network).cached_features(
            [record.key for record in records], lambda key: middle_square(pictures[key], size), size
        )

    def rehearse(self, painter: Painter, records: Sequence[Record], split: str) -> None:
        """Downloads and caches all that needs no picture, so that it cannot fail after training."""
        prompts = self.prompts(records, split)[: self.matched_samples]
        if not self._why_no_r_precision(painter, prompts):
            self._matched(prompts, painter.generator.image_size)

    def evaluate(
        self,
        painter: Painter,
        records: Sequence[Record],
        training: Sequence[Record],
        protocol: dict[str, Any],
    ) -> PictureEvaluation:
        """A prompt's seed is its number. `training` photos show how near real photos come."""
        prompts, size = self.prompts(records, protocol["split"]), painter.generator.image_size
        sentences = painter.sentences([prompt.text for prompt in prompts])
        real = self.real_features(records, size)
        drawn = progress(painter.paint(sentences, range(len(prompts))), "pictures", len(prompts))
        scores = score_features(self.network, real, self.network.features(drawn))

        others = [prompt.record for prompt in choose_prompts(training, len(training))]
        stand_ins = {"chance": self._noise_features(min(NOISE_PICTURES, len(prompts)), size)}
        if len(others) >= 2:
            stand_ins = {"real": self.real_features(others[: len(prompts)], size), **stand_ins}
        for name, features in stand_ins.items():
            values = score_features(self.network, real, features).values
            scores.baselines[name] = {**values, "samples": len(features)}
        self._add_r_precision(scores, painter, prompts[: self.matched_samples], sentences)
        references = fingerprint(sorted([record.key, *record.captions] for record in records))
        scores.protocol.update(protocol, image_size=size, references_fingerprint=references)

        kept, pictures = prompts[:KEPT_PICTURES], list[Image.Image]()
        for seed, (text, _) in enumerate(kept):  # alone, as `draw` would give them
            pictures += painter.paint(painter.sentences([text]), [seed])
            pictures[-1].info.update(prompt=text, seed=seed)
        return PictureEvaluation(kept, pictures, scores)

    def _noise_features(self, count: int, size: int) -> Tensor:
        def noise(seed: str) -> Image.Image:
            chance = np.random.default_rng(int(seed))
            return Image.fromarray(chance.integers(0, 256, (size, size, 3), np.uint8))

        return self.network.cached_features([str(n) for n in range(count)], noise, ["noise", size])

    def _add_r_precision(
        self, scores: PictureScores, painter: Painter, prompts: Sequence[Prompt], sentences: Tensor
    ) -> None:
        texts, groups = [p.text for p in prompts], group_numbers([p.record for p in prompts])
        absent = scores.protocol["absent"]
        if reason := self._why_no_r_precision(painter, prompts):
            absent["r_precision"] = reason
            return
        eye, embedded, real = self._matched(prompts, painter.generator.image_size)
        of_real, candidates = r_precision(real, embedded, groups, texts)
        if candidates < 2:
            absent["r_precision"] = "it needs captions that differ, of photos of two classes"
            return
        count = len(texts)
        drawn = painter.paint(sentences[:count], range(count))
        fake = eye.features(progress(drawn, "R-precision", count))
        scores.values["r_precision"] = r_precision(fake, embedded, groups, texts)[0]
        scores.baselines.setdefault("real", {})["r_precision"] = of_real
        scores.baselines["chance"]["r_precision"] = round(100 / candidates, 4)
        facts = {"model": eye.backbone.name, "samples": count, "candidates": candidates}
        scores.protocol.update({f"r_precision_{key}": value for key, value in facts.items()})

    def _why_no_r_precision(self, painter: Painter, prompts: Sequence[Prompt]) -> str | None:
        if not self.matcher:
            return "it was not asked for"
        if Path(self.matcher).name == painter.trained_with:
            return f"{painter.trained_with} took part in training"
        return None if language_of(p.text for p in prompts) == "en" else "SigLIP reads English only"

    def _matched(
        self, prompts: Sequence[Prompt], size: int
    ) -> tuple[BackboneNetwork, Tensor, Tensor]:
        """SigLIP's image network, and its vectors of the prompts and of their own photos."""
        name = str(self.matcher)
        require_siglip("scoring.r_precision", name)
        eye = BackboneNetwork("", Backbone("transformers", name, grid_size=1).to(self.device))
        texts, key = [prompt.text for prompt in prompts], eye.protocol["network_weights"]
        real = self.real_features([prompt.record for prompt in prompts], size, eye)
        return eye, embed_texts(name, texts, key, self.device), real
