"""CLIPScore and RefCLIPScore (Hessel et al. 2021), x100: how well a text and a picture fit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import ClassVar, cast

import torch
from PIL import Image
from torch import Tensor

from tuwen.console import progress
from tuwen.errors import UserError, listing, require
from tuwen.hardware import inference_batch_size
from tuwen.metrics.samples import Figures, Sample, captions_only
from tuwen.metrics.scores import counted
from tuwen.text.chinese import language_of
from tuwen.vision.photos import BadPhotoError, inspect_photos
from tuwen.vision.text_matching import MULTILINGUAL_SIGLIP, SIGLIP, ImageTextModel

DEFAULT_MODELS = {"en": "openai/clip-vit-base-patch32", "zh": MULTILINGUAL_SIGLIP}
PROMPTS = {"en": "A photo depicts ", "zh": "一张照片描绘了"}
WEIGHT = 2.5
LANGUAGE_SAMPLES = 32  # the first prompts, which choose the default model
# SigLIP's cosines lie about this far below CLIP's. Half are negative, and a clamp would tie them.
SIGLIP_OFFSET = 0.2


def clip_scores(cosines: Tensor, is_siglip: bool) -> Tensor:
    return WEIGHT * (cosines + SIGLIP_OFFSET if is_siglip else cosines.clamp(min=0))


def ref_clip_scores(clip_score: Tensor, nearest_reference: Tensor) -> Tensor:
    """The harmonic mean of a CLIPScore and the cosine with the nearest reference."""
    return 2 / (1 / clip_score.clamp(min=0) + 1 / nearest_reference.clamp(min=0))


def load_scoring_model(name: str | None, language: str, device: str) -> ImageTextModel:
    try:
        return ImageTextModel(name or DEFAULT_MODELS[language], device)
    except UserError as error:
        raise UserError(
            f"{error} --clip-model (scoring.clip_model in training) names another, such as "
            f"{SIGLIP}."
        ) from None


@dataclass(frozen=True)
class CLIPScore:
    model: str | None = None  # by default the published one; for Chinese, SigLIP 2
    device: str = "auto"

    key: ClassVar[str] = "clipscore"
    reads_references: ClassVar[bool] = False

    def __call__(self, samples: Iterable[Sample]) -> Figures:
        first = [*islice(samples := iter(samples), 1)]
        if first and isinstance(first[0].output, Image.Image) and not self.reads_references:
            return self._of_pictures(first[0], samples)
        samples = captions_only(chain(first, samples))
        language = language_of(str(sample.output) for sample in samples)
        paths = [cast(Path, sample.sources[0]) for sample in samples]
        found = inspect_photos(paths)
        bad = [each for each in found if isinstance(each, BadPhotoError)]
        require(not bad, f"{len(bad):,} photos cannot be read:\n{listing(bad)}")

        model, prompt = load_scoring_model(self.model, language, self.device), PROMPTS[language]
        model.require_readable([str(sample.output) for sample in samples])
        texts = [f"{prompt}{sample.output}" for sample in samples]
        captions, cut = model.cached_texts(texts), model.are_cut(texts, "candidates")
        cosines = (captions * model.cached_photos(paths, list(map(str, found)))).sum(1)
        scores = clip_scores(cosines, model.is_siglip)
        cut_references = 0
        if self.reads_references:
            references = [prompt + text for sample in samples for text in sample.references]
            cut_references = sum(model.are_cut(references, "references"))
            by_photo = model.cached_texts(references).split([len(s.references) for s in samples])
            nearest = [(own @ text).max() for own, text in zip(by_photo, captions, strict=True)]
            scores = ref_clip_scores(scores, torch.stack(nearest))
        each = (100 * scores).tolist()
        return Figures(
            {self.key: round(sum(each) / len(each), 4)},
            {
                sample.name: {self.key: round(value, 4)} | ({"clip_cut": True} if is_cut else {})
                for sample, value, is_cut in zip(samples, each, cut, strict=True)
            },
            _protocol(model, f"with the prompt {prompt.strip()!r}")
            | counted(clip_cut_candidates=sum(cut), clip_cut_references=cut_references),
        )

    def _of_pictures(self, first: Sample, others: Iterator[Sample]) -> Figures:
        """Of each picture and its prompt. The pictures may be too many to keep."""
        head = [first, *islice(others, LANGUAGE_SAMPLES)]
        language = language_of(sample.references[0] for sample in head)
        model = load_scoring_model(self.model, language, self.device)
        require(
            Path(model.name).name not in first.teachers,
            f"{Path(model.name).name} took part in training",
        )
        names, texts, vectors = [], [], []
        shown = progress(chain(head, others), "CLIPScore", None, unit="picture")
        while batch := [*islice(shown, inference_batch_size(model.device))]:
            names += [sample.name for sample in batch]
            texts += [sample.references[0] for sample in batch]
            vectors.append(model.encode_photos([cast(Image.Image, s.output) for s in batch]))
        model.require_readable(texts)
        cosines = (model.cached_texts(texts) * torch.cat(vectors)).sum(1)
        each = (100 * clip_scores(cosines, model.is_siglip)).tolist()
        cut = counted(clip_cut_references=sum(model.are_cut(texts, "prompts")))
        return Figures(
            {self.key: round(fmean(each), 4)},
            {name: {self.key: round(mean, 4)} for name, mean in _means(names, each).items()},
            _protocol(model, "of the prompt alone") | cut,
        )


def _protocol(model: ImageTextModel, text: str) -> dict[str, object]:
    cosine = f"(cosine + {SIGLIP_OFFSET})" if model.is_siglip else "max(cosine, 0)"
    formula = f"{WEIGHT} x {cosine}, {text}"
    return {"clip_model": model.name, "clip_weights": model.weights_key, "clip_formula": formula}


def _means(names: Sequence[str], values: Sequence[float]) -> dict[str, float]:
    """A photo has a picture for each of its captions."""
    groups: dict[str, list[float]] = {}
    for name, value in zip(names, values, strict=True):
        groups.setdefault(name, []).append(value)
    return {name: fmean(own) for name, own in groups.items()}


class RefCLIPScore(CLIPScore):
    key, reads_references = "refclipscore", True
