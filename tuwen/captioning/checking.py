"""Marking the captions that are likely wrong, by how well SigLIP finds them to fit their photos."""

from functools import cache, partial

from tuwen.errors import require
from tuwen.metrics.clip_score import PROMPTS
from tuwen.text.chinese import language_of
from tuwen.vision.photos import Photo
from tuwen.vision.text_matching import MULTILINGUAL_SIGLIP, SIGLIP, ImageTextModel

DEFAULT_MODELS = {"en": SIGLIP, "zh": MULTILINGUAL_SIGLIP}
# Each marks a fifth of the shipped model's captions on Flickr8k's validation split.
DOUBTFUL_BELOW = {"en": 0.1, "zh": 0.001}


class CaptionChecker:
    def __init__(
        self, model: str | None = None, device: str = "auto", threshold: float | None = None
    ) -> None:
        self.model, self._load = model, cache(partial(ImageTextModel, device=device))
        self.threshold = threshold

    def load(self, language: str) -> ImageTextModel:
        """Call it before any captioning, so that a model that cannot be had costs no work."""
        model = self._load(self.model or DEFAULT_MODELS[language])
        require(model.is_siglip, f"--check needs a SigLIP, and {model.name} is a {model.kind}.")
        return model

    def __call__(self, photo: Photo, caption: str) -> dict[str, float | bool]:
        model = self.load(language := language_of([caption]))
        texts = [PROMPTS[language] + caption]
        cosine = model.encode_photos([photo]) @ model.encode_texts(texts).T
        fit = float(model.match_probability(cosine))
        partly = {"partly_checked": True} if any(model.are_cut(texts, "checked captions")) else {}
        threshold = DOUBTFUL_BELOW[language] if self.threshold is None else self.threshold
        # Significant digits, since the worst fits are near 0 and must still sort.
        return {"fit": float(f"{fit:.4g}"), "doubtful": fit < threshold, **partly}
