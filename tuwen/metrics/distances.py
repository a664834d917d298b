"""FID, KID, precision, recall and the Inception Score, from features.

The caller passes all the features, so the metrics never synchronise across processes.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.image import FrechetInceptionDistance, InceptionScore, KernelInceptionDistance

from tuwen.errors import require
from tuwen.metrics.picture_networks import PictureNetwork
from tuwen.metrics.scores import Scores

KERNEL_SUBSET, SCORE_SPLITS, NEIGHBOURS = 1000, 10, 3


def score_features(network: PictureNetwork, real: Tensor, fake: Tensor) -> Scores:
    require(min(len(real), len(fake)) >= 2, "A distance needs at least two pictures on each side.")
    (real, _), (fake, logits) = (side.tensor_split([network.size], dim=1) for side in (real, fake))
    values = {
        network.frechet: frechet_distance(real, fake),
        network.kernel: kernel_distance(real, fake),
    }
    absent = {}
    if min(len(real), len(fake)) > NEIGHBOURS:
        values |= precision_and_recall(real, fake)
    else:
        absent = dict.fromkeys(["precision", "recall"], "it needs four pictures on each side")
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
    identity: Any = nn.Identity()
    identity.num_features = real.shape[1]
    metric = FrechetInceptionDistance(identity, sync_on_compute=False)
    _update(metric, real, fake)
    return metric.compute().item()


def kernel_distance(real: Tensor, fake: Tensor) -> float:
    """The mean over 100 subsets."""
    with _seeded():
        subset = min(KERNEL_SUBSET, len(real), len(fake))
        metric = KernelInceptionDistance(nn.Identity(), subset_size=subset, sync_on_compute=False)
        _update(metric, real, fake)
        return metric.compute()[0].item()


def precision_and_recall(real: Tensor, fake: Tensor) -> dict[str, float]:
    """Improved precision and recall (Kynkäänniemi et al. 2019), x100."""
    from torch_fidelity.metric_prc import prc_features_to_metric

    options = {"prc_neighborhood": NEIGHBOURS, "save_cpu_ram": True, "verbose": False}
    found = prc_features_to_metric(fake.float(), real.float(), prc_batch_size=2000, **options)
    return {name: 100 * found[name] for name in ("precision", "recall")}


def inception_score(logits: Tensor) -> float:
    with _seeded():
        metric = InceptionScore(nn.Identity(), SCORE_SPLITS, sync_on_compute=False)
        metric.update(logits.double())
        return metric.compute()[0].item()


def _update(metric: Metric, real: Tensor, fake: Tensor) -> None:
    metric.update(real.double(), real=True)
    metric.update(fake.double(), real=False)


@contextmanager
def _seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*save all extracted features")
        torch.default_generator.manual_seed(0)
        yield
