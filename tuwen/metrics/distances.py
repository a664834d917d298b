"""The Fréchet and kernel distances and the Inception Score, by torchmetrics, from features."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics.image import FrechetInceptionDistance, InceptionScore, KernelInceptionDistance

from tuwen.errors import require
from tuwen.metrics.picture_networks import PictureNetwork
from tuwen.metrics.scores import Scores

KERNEL_SUBSET, SCORE_SPLITS = 1000, 10
_ALONE: dict[str, Any] = {"sync_on_compute": False}  # a process is given all the features
PictureScores = Scores  # its released name


def score_features(network: PictureNetwork, real: Tensor, fake: Tensor) -> Scores:
    require(min(len(real), len(fake)) >= 2, "A distance needs at least two pictures on each side.")
    (real, _), (fake, logits) = (side.tensor_split([network.size], dim=1) for side in (real, fake))
    values = {
        network.frechet: frechet_distance(real, fake),
        network.kernel: kernel_distance(real, fake),
    }
    absent = {}
    if not network.classes:
        absent["inception_score"] = "it is defined on the network inception"
    elif len(fake) < 2 * SCORE_SPLITS:
        absent["inception_score"] = f"its {SCORE_SPLITS} splits need two pictures each"
    else:
        values["inception_score"] = inception_score(logits)
    counts = {"real_pictures": len(real), "samples": len(fake)}
    rounded = {key: float(f"{value:.6g}") for key, value in values.items()}
    return Scores(rounded, {**network.protocol, **counts, "absent": absent})


def frechet_distance(real: Tensor, fake: Tensor) -> float:
    given: Any = nn.Identity()
    given.num_features = real.shape[1]
    return _compare(FrechetInceptionDistance(given, **_ALONE), real, fake).item()


def kernel_distance(real: Tensor, fake: Tensor) -> float:
    """The mean over 100 subsets."""
    with _repeatable():
        subset = min(KERNEL_SUBSET, len(real), len(fake))
        metric = KernelInceptionDistance(nn.Identity(), subset_size=subset, **_ALONE)
        return _compare(metric, real, fake)[0].item()


def inception_score(logits: Tensor) -> float:
    with _repeatable():
        metric = InceptionScore(nn.Identity(), SCORE_SPLITS, **_ALONE)
        metric.update(logits.double())
        return metric.compute()[0].item()


def _compare(metric: Any, real: Tensor, fake: Tensor) -> Any:
    metric.update(real.double(), real=True)
    metric.update(fake.double(), real=False)
    return metric.compute()


@contextmanager
def _repeatable() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*save all extracted features")
        torch.default_generator.manual_seed(0)
        yield
