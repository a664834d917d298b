"""CLIPScore and RefCLIPScore (Hessel et al. 2021), x100: how well a caption fits its photo."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

import torch
from torch import Tensor

from tuwen.errors import UserError, listing, require
from tuwen.metrics.samples import Figures, Sample, captions_only
from tuwen.metrics.scores import counted
from tuwen.text.chinese import language_of
from tuwen.vision.photos import BadPhotoError, inspect_photos
from tuwen.vision.text_matching import MULTILINGUAL_SIGLIP, SIGLIP, ImageTextModel

DEFAULT_MODELS = {"en": "openai/clip-vit-base-patch32", "zh": MULTILINGUAL_SIGLIP}
PROMPTS = {"en": "A photo depicts ", "zh": "一张照片描绘了"}
WEIGHT = 2.5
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
        samples = captions_only(samples)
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
        cosine = f"(cosine + {SIGLIP_OFFSET})" if model.is_siglip else "max(cosine, 0)"
        return Figures(
            {self.key: round(sum(each) / len(each), 4)},
            {
                sample.name: {self.key: round(value, 4)} | ({"clip_cut": True} if is_cut else {})
                for sample, value, is_cut in zip(samples, each, cut, strict=True)
            },
            {
                "clip_model": model.name,
                "clip_weights": model.weights_key,
                "clip_formula": f"{WEIGHT} x {cosine}, with the prompt {prompt.strip()!r}",
                **counted(clip_cut_candidates=sum(cut), clip_cut_references=cut_references),
            },
        )


class RefCLIPScore(CLIPScore):
    key, reads_references = "refclipscore", True
