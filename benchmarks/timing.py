"""Timing rivals in turn, so that whatever else the machine does slows them alike."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median

Work = Callable[[], object]  # one that times itself returns its seconds as a float


def seconds_of(work: Work) -> float:
    started = time.perf_counter()
    result = work()
    return result if isinstance(result, float) else time.perf_counter() - started


def race(rivals: Mapping[str, Work], repeats: int) -> dict[str, float]:
    """The median seconds of each, after a round that warms them up."""
    times = defaultdict(list)
    for _ in range(1 + repeats):
        for name, work in rivals.items():
            times[name].append(seconds_of(work))
    return {name: median(seconds[1:]) for name, seconds in times.items()}
