"""The display name of every score. This module does not import torch."""

from tuwen.metrics.diversity import DIVERSITY_TITLES

SCORE_TITLES = {
    **{f"bleu{n}": f"BLEU-{n}" for n in range(1, 5)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
}
GROUNDED_TITLES = {  # scores that compare a text with its photo
    "clipscore": "CLIPScore",
    "refclipscore": "RefCLIPScore",
    "chair_s": "CHAIRs",
    "chair_i": "CHAIRi",
    "grounding": "Grounding",
    "grounding_human": "Grounding (people)",
    "grounding_chance": "Grounding (chance)",
    "grounding_albums": "Grounding across albums",
    "grounding_albums_human": "Grounding across albums (people)",
}
ALL_TITLES = {  # of texts
    **SCORE_TITLES,
    **GROUNDED_TITLES,
    **{f"album_{key}": f"Album {title}" for key, title in SCORE_TITLES.items()},
    **DIVERSITY_TITLES,
}
PICTURE_TITLES = {
    "fid": "FID",
    "kid": "KID",
    "inception_score": "Inception Score",
    **{f"fd_{name}": f"Fréchet distance ({name})" for name in ("dinov2", "tiny")},
    **{f"kd_{name}": f"Kernel distance ({name})" for name in ("dinov2", "tiny")},
    "precision": "Precision",
    "recall": "Recall",
    "r_precision": "R-precision",
}
TITLES = ALL_TITLES | PICTURE_TITLES | {"mse": "MSE"}
_LOWER_IS_BETTER = ("fid", "kid", "fd_", "kd_", "mse", "chair_", "repetition")
DIRECTIONS = {  # min or max, whichever picks the best; a length or a baseline has neither
    key: min if key.startswith(_LOWER_IS_BETTER) else max
    for key in TITLES
    if not key.endswith(("words", "_human", "_chance"))
}


def figure_style(key: str) -> str:
    """Scores of texts are percentages. Any other may be tiny."""
    return ".2f" if key in ALL_TITLES else ".4g"
