"""The exponential moving average (EMA) of weights."""

from collections.abc import Iterable

from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn


def update_ema(
    averages: Iterable[Tensor], weights: Iterable[Tensor], decay: float, updates: int
) -> None:
    """The decay warms up with the `updates` so far, so that the first weights soon fade."""
    get_ema_multi_avg_fn(min(decay, updates / (updates + 9)))([*averages], [*weights], None)
