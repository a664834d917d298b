"""Every score's name for people, without the import of torch."""

from tuwen.metrics.stories import ALL_TITLES

PICTURE_TITLES = {
    "fid": "FID",
    "kid": "KID",
    "inception_score": "Inception Score",
    **{f"fd_{name}": f"Fréchet distance ({name})" for name in ("dinov2", "tiny")},
    **{f"kd_{name}": f"Kernel distance ({name})" for name in ("dinov2", "tiny")},
    "r_precision": "R-precision",
}
TITLES = ALL_TITLES | PICTURE_TITLES | {"mse": "MSE"}
