import os

import pytest
import torch

from tuwen import hardware
from tuwen.painting.task import PictureTask

CPU = torch.device("cpu")


@pytest.mark.parametrize("rows", [1, 30, 600])
def test_fast_float32_loses_no_precision(rows):
    x, weight = torch.randn(rows, 512), torch.randn(512, 300)
    with hardware.fast_float32(CPU):
        product = x @ weight
    torch.testing.assert_close(product.double(), x.double() @ weight.double(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("keeps_float32", "inside"), [(True, "bf16"), (False, "none")])
def test_the_switch_is_only_on_where_it_is_exact_and_goes_back(monkeypatch, keeps_float32, inside):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr(hardware, "_onednn_keeps_float32", lambda: keeps_float32)
    with pytest.raises(KeyError), hardware.fast_float32(CPU):
        assert torch.backends.mkldnn.matmul.fp32_precision == inside
        raise KeyError
    assert torch.backends.mkldnn.matmul.fp32_precision == "none"


def test_a_painter_keeps_all_its_kernels_unless_the_user_chose(monkeypatch):
    ours, users = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"
    monkeypatch.setattr(hardware, "_CAPACITIES", {ours})
    monkeypatch.setenv(ours, "128")
    monkeypatch.setenv(users, "7")
    PictureTask()
    assert (os.environ[ours], os.environ[users]) == ("1024", "7")
