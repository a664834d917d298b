"""What a model spends on one photo, from its file to its output: FLOPs and seconds."""

import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from math import prod
from statistics import median
from typing import NamedTuple

import torch
from torch import Size
from torch.utils.flop_counter import FlopCounterMode

TIMED = 5  # outputs, which are also counted. Counting is several times slower than running
_reported_flops: ContextVar[list[int] | None] = ContextVar("reported_flops", default=None)


class Work(NamedTuple):
    run: Callable[[], object]  # makes one output, as a user would
    photos: int = 1


def time_seconds(works: Sequence[Work]) -> float:
    """The median, which a slow first call does not move. An output has left the GPU already."""

    def seconds(work: Work) -> float:
        started = time.perf_counter()
        work.run()
        return (time.perf_counter() - started) / work.photos

    return median(map(seconds, works[:TIMED]))


def count_flops(works: Sequence[Work]) -> float:
    """Of matrix products and convolutions, at two for each multiply-add."""
    aten, counted = torch.ops.aten, works[:TIMED]
    fused = {  # kernels that torch's counter would take for free
        aten.mkldnn_rnn_layer: lambda steps, *weights, **_: _recurrent(steps, weights[:2]),
        aten._cudnn_rnn: lambda steps, weights, *_, **__: _recurrent(steps, weights),
        aten._scaled_dot_product_flash_attention_for_cpu: _attention,
        torch.ops.quantized.linear_dynamic_fp16: _packed_linear,
    }
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # one kernel for a whole encoder layer
    reported: list[int] = []
    before = _reported_flops.set(reported)
    try:
        with FlopCounterMode(display=False, custom_mapping=fused) as counter:
            for work in counted:
                work.run()
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        _reported_flops.reset(before)
    return (counter.get_total_flops() + sum(reported)) / sum(work.photos for work in counted)


def report_flops(flops: int) -> None:
    """Tells `count_flops` of work that another engine did, which torch cannot see."""
    if (reported := _reported_flops.get()) is not None:
        reported.append(flops)


def _recurrent(steps: Size, weights: Sequence[Size]) -> int:
    return 2 * prod(steps[:-1]) * sum(prod(weight) for weight in weights if len(weight) == 2)


def _attention(query: Size, key: Size, value: Size, *_: object, **__: object) -> int:
    return 2 * prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _packed_linear(inputs: Size, *_: object, out_shape: Size) -> int:
    return 2 * prod(inputs) * out_shape[-1]
