import random
from contextlib import AbstractContextManager

import numpy as np
import torch


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def rewound_randomness(device: torch.device) -> AbstractContextManager[object]:
    """After this block, torch draws the same numbers again."""
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)
