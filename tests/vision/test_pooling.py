"""Pooling a feature map to a grid."""

import pytest
import torch
from torch.nn import functional as F

from tuwen.vision.pooling import pool_to_grid


@pytest.mark.parametrize(("side", "size"), [(7, 4), (7, 14), (8, 4), (7, 1), (3, 3), (16, 7)])
def test_pooling_is_adaptive_pooling(side, size):
    x = torch.randn(2, 3, side, side + 1)
    torch.testing.assert_close(pool_to_grid(x, size), F.adaptive_avg_pool2d(x, size))
