import pytest
import torch
from lightning_fabric.accelerators import CUDAAccelerator, MPSAccelerator
from lightning_fabric.utilities.device_parser import _select_auto_accelerator

from tuwen.hardware import pick_device


@pytest.mark.parametrize(
    ("has_mps", "has_cuda", "expected"),
    [(True, False, "mps"), (True, True, "mps"), (False, True, "cuda"), (False, False, "cpu")],
)
def test_inference_picks_the_device_that_training_does(monkeypatch, has_mps, has_cuda, expected):
    for backend in (torch.backends.mps, MPSAccelerator):
        monkeypatch.setattr(backend, "is_available", lambda: has_mps)
    for backend in (torch.cuda, CUDAAccelerator):
        monkeypatch.setattr(backend, "is_available", lambda: has_cuda)
    assert pick_device().type == _select_auto_accelerator() == expected
