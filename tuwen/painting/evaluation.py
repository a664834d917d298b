"""A painter on a split of captioned photos, beside real photos and chance."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tuwen.console import note, progress
from tuwen.data.records import Record
from tuwen.errors import require, require_counts
from tuwen.metrics.distances import score_features
from tuwen.metrics.picture_matching import Matcher, why_unreadable
from tuwen.metrics.picture_networks import PictureNetwork, picture_network
from tuwen.metrics.retrieval import r_precision
from tuwen.metrics.samples import Sample
from tuwen.metrics.scores import Scores, counted
from tuwen.painting.batches import Prompt, choose_prompts, group_numbers
from tuwen.painting.outputs import picture_line, save_picture
from tuwen.painting.pipeline import Painter
from tuwen.storage.files import write_json_lines
from tuwen.storage.stages import fingerprint
from tuwen.training.evaluator import Evaluation, Evaluator, batches_of
from tuwen.vision.pixel_cache import cache_pixels, middle_square

KEPT_PICTURES, NOISE_PICTURES = 48, 256
COARSE_SIZE, SHORTLIST, DISTANCE_BATCH = 16, 12, 1000
MAX_IMAGE_SIZE = 4096
# For each mark in a picture's `info`: the protocol's count of it, and what that counts.
MARKS = {
    "cut": ("cut_prompts", "have a prompt that was too long for the model"),
    "partly_cut": ("partly_cut_prompts", "have a prompt that was too long for one text encoder"),
    "blanked": ("blanked_pictures", "are blank, and are scored as they are"),
}


@dataclass(frozen=True)
class PictureEvaluation(Evaluation):
    painter: Painter
    prompts: Sequence[Prompt]
    pictures: list[Image.Image]  # of the first few
    nearest: Callable[[Image.Image], Record] | None = None  # of the training photos
    distances: Sequence[float] = ()  # from each picture to the nearest photo of the split

    @property
    def size(self) -> int:
        """At which it was scored."""
        return self.scores.protocol["image_size"]

    def samples(self) -> Iterator[Sample]:
        """Drawn again, since they may be too many to keep."""
        teachers = self.painter.teachers()
        for rows in batches_of(len(self.prompts)):
            drawn = self.painter.sample([self.prompts[row].text for row in rows], rows)
            for row, picture in zip(rows, at_size(drawn, self.size), strict=True):
                text, record = self.prompts[row]
                yield Sample(record.name, picture, [text], [record.picture], teachers=teachers)

    def write_predictions(self, folder: Path) -> None:
        lines = [
            picture_line(p, save_picture(p, folder.absolute() / "pictures")) for p in self.pictures
        ]
        write_json_lines(folder / "predictions.jsonl", lines)


def at_size(pictures: Iterable[Image.Image], size: int) -> Iterator[Image.Image]:
    """Cropped and resized as the real photos are."""
    return (each if each.size == (size, size) else middle_square(each, size) for each in pictures)


class PictureScorer:
    """conf/model/dfgan_cbam.yaml explains the settings."""

    def __init__(
        self,
        device: torch.device,
        network: str = "inception",
        weights: str | None = None,
        samples: int = 30_000,
        val_samples: int = 5000,
        r_precision: str | None = "google/siglip-base-patch16-224",
        r_precision_samples: int = 30_000,
        image_size: int | None = None,
        **_for_captions: object,
    ) -> None:
        require_counts(2, samples=samples, val_samples=val_samples)
        require_counts(2, r_precision_samples=r_precision_samples)
        if image_size is not None:
            require_counts(8, image_size=image_size)
            require(image_size <= MAX_IMAGE_SIZE, f"image_size goes up to {MAX_IMAGE_SIZE:,}.")
        self.image_size = image_size
        self.samples, self.val_samples, self.device = samples, val_samples, device
        self.matcher, self.matched_samples = r_precision, r_precision_samples
        self._network = network, weights

    @cached_property
    def network(self) -> PictureNetwork:
        return picture_network(*self._network, self.device)

    def prompts(self, records: Sequence[Record], split: str) -> list[Prompt]:
        require(len(records) >= 2, f"A distance needs two {split} photos. Give that split more.")
        return choose_prompts(records, self.val_samples if split == "val" else self.samples)

    def real_features(
        self, records: Sequence[Record], size: int, network: PictureNetwork | None = None
    ) -> Tensor:
        """Of each photo's middle square, at this size."""
        pictures = {record.key: record.picture for record in records}
        return (network or self.network).cached_features(
            [record.key for record in records], lambda key: middle_square(pictures[key], size), size
        )

    def warm_cache(self, painter: Painter, records: Sequence[Record], split: str) -> None:
        """Downloads and caches all that needs no picture, so that it cannot fail after training."""
        self._require_impartial(painter)
        prompts = self.prompts(records, split)[: self.matched_samples]
        if not self._why_no_r_precision(painter, prompts):
            self._matched(prompts, self.image_size or painter.image_size)

    def evaluator(
        self,
        painter: Painter,
        records: Sequence[Record],
        training: Sequence[Record],
        protocol: Mapping[str, Any],
        chosen: Sequence[Prompt] = (),
    ) -> Evaluator[Tensor, PictureEvaluation]:
        """A prompt's seed is its number. `training` photos show how near real photos come."""
        self._require_impartial(painter)
        prompts, marks = chosen or self.prompts(records, protocol["split"]), dict[int, set[str]]()
        size = self.image_size or painter.image_size

        def draw(rows: Sequence[int]) -> Iterator[Image.Image]:
            drawn = painter.sample([prompts[row].text for row in rows], rows)
            for row, picture in zip(rows, drawn, strict=True):
                marks[row] = MARKS.keys() & picture.info.keys()
                yield picture

        def generate(rows: Sequence[int]) -> list[Tensor]:
            return [*self.network.features(at_size(draw(rows), size))]

        def predict(rows: Sequence[int]) -> list[dict[str, object]]:
            pairs = zip(rows, draw(rows), strict=True)
            return [{"prompt": prompts[n].text, "seed": n, "picture": drawn} for n, drawn in pairs]

        def score(features: Mapping[int, Tensor]) -> PictureEvaluation:
            drawn, fake = [prompts[row] for row in features], torch.stack([*features.values()])
            facts = {**protocol, "image_size": size, **_count_marks([*marks.values()])}
            return self._scored(painter, drawn, fake, records, training, facts)

        return Evaluator(len(prompts), generate, predict, score)

    def _scored(
        self,
        painter: Painter,
        prompts: Sequence[Prompt],
        fake: Tensor,
        records: Sequence[Record],
        training: Sequence[Record],
        protocol: Mapping[str, Any],
    ) -> PictureEvaluation:
        real = self.real_features(records, size := protocol["image_size"])
        scores = score_features(self.network, real, fake)
        others = [prompt.record for prompt in choose_prompts(training, len(training))]
        stand_ins = {"chance": self._noise_features(min(NOISE_PICTURES, len(prompts)), size)}
        if len(others) >= 2:
            stand_ins = {"real": self.real_features(others[: len(prompts)], size), **stand_ins}
        for name, features in stand_ins.items():
            values = score_features(self.network, real, features).values
            scores.baselines[name] = {**values, "samples": len(features)}
        self._add_r_precision(scores, painter, prompts[: self.matched_samples], size)
        references = fingerprint(sorted([record.key, *record.captions] for record in records))
        scores.protocol.update(protocol, references_fingerprint=references)

        pictures = list[Image.Image]()
        for seed, (text, _) in enumerate(prompts[:KEPT_PICTURES]):
            pictures += painter.sample([text], [seed])  # alone, as `draw` would give it
            if "prompt" not in pictures[-1].info:
                pictures[-1].info.update(prompt=text, seed=seed)
        nearest = partial(self.nearest, training=training) if training else None
        vectors = real[:, : self.network.size].float()
        parts = fake[:, : self.network.size].float().split(DISTANCE_BATCH)
        distances = torch.cat([torch.cdist(part, vectors).amin(1) for part in parts]).tolist()
        return PictureEvaluation(scores, painter, prompts, pictures, nearest, distances)

    def _require_impartial(self, painter: Painter) -> None:
        network, adversary = self._network[0], painter.adversary() or ""
        require(
            network not in adversary.lower(),
            f"The discriminator sees through {adversary}, so scoring.network={network} would "
            "flatter the model. Change that, or the networks of model.projection.",
        )

    def nearest(self, picture: Image.Image, training: Sequence[Record]) -> Record:
        """In the scoring network, among the photos that are nearest in pixels or mirrored."""
        small = cache_pixels({record.key: record.picture for record in training}, COARSE_SIZE)
        photos = torch.from_numpy(small.read([record.key for record in training])).flatten(1)
        own = torch.from_numpy(np.array(picture.resize((COARSE_SIZE, COARSE_SIZE))))
        views = torch.stack([own, own.flip(1)]).flatten(1)
        order = torch.cdist(views.float(), photos.float()).amin(0).argsort()[:SHORTLIST]
        shortlist = [training[row] for row in order.tolist()]
        features = self.real_features(shortlist, picture.width) - self.network.features([picture])
        return shortlist[int(features[:, : self.network.size].norm(dim=1).argmin())]

    def _noise_features(self, count: int, size: int) -> Tensor:
        def noise(seed: str) -> Image.Image:
            generator = np.random.default_rng(int(seed))
            return Image.fromarray(generator.integers(0, 256, (size, size, 3), np.uint8))

        return self.network.cached_features([str(n) for n in range(count)], noise, ["noise", size])

    def _add_r_precision(
        self, scores: Scores, painter: Painter, prompts: Sequence[Prompt], size: int
    ) -> None:
        texts, groups = [p.text for p in prompts], group_numbers([p.record for p in prompts])
        absent = scores.protocol["absent"]
        if reason := self._why_no_r_precision(painter, prompts):
            absent["r_precision"] = reason
            return
        matcher, real = self._matched(prompts, size)
        of_real, candidates = r_precision(real, matcher.texts, groups, texts)
        if candidates < 2:
            absent["r_precision"] = "it needs captions that differ, of photos of two classes"
            return
        count = len(texts)
        drawn = at_size(painter.sample(texts, range(count)), size)
        fake = matcher.network.features(progress(drawn, "R-precision", count))
        scores.values["r_precision"] = r_precision(fake, matcher.texts, groups, texts)[0]
        scores.baselines.setdefault("real", {})["r_precision"] = of_real
        scores.baselines["chance"]["r_precision"] = round(100 / candidates, 4)
        scores.protocol.update(matcher.protocol(candidates))

    def _why_no_r_precision(self, painter: Painter, prompts: Sequence[Prompt]) -> str | None:
        if not self.matcher:
            return "it was not asked for"
        if (name := Path(self.matcher).name) in painter.teachers():
            return f"{name} took part in training"
        if "siglip" in (painter.adversary() or "").lower():
            return "SigLIP took part in training"
        return why_unreadable(prompt.text for prompt in prompts)

    def _matched(self, prompts: Sequence[Prompt], size: int) -> tuple[Matcher, Tensor]:
        """SigLIP with its vectors of the prompts, and its vectors of their photos."""
        matcher = Matcher(str(self.matcher), [prompt.text for prompt in prompts], self.device)
        return matcher, self.real_features([p.record for p in prompts], size, matcher.network)


def _count_marks(marks: Sequence[set[str]]) -> dict[str, int]:
    counts = Counter(mark for own in marks for mark in own)
    for mark in filter(counts.get, MARKS):
        note(f"Warning: {counts[mark]:,} of {len(marks):,} pictures {MARKS[mark][1]}.")
    return counted(**{key: counts[mark] for mark, (key, _) in MARKS.items()})
