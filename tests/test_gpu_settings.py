"""What tuwen.hardware chooses for a GPU, as far as a CPU can show it."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence

from tuwen import hardware

CUDA = torch.device("cuda")


def test_cudnn_gets_float32_and_no_autocast():
    def layer(inputs, state):
        return inputs.data.dtype, torch.is_autocast_enabled("cuda")

    packed = PackedSequence(torch.ones(2, 3, dtype=torch.bfloat16), torch.tensor([2]))
    on_gpu = SimpleNamespace(data=SimpleNamespace(is_cuda=True), float=packed.float)
    torch.set_autocast_enabled("cuda", True)
    try:
        assert hardware.run_recurrent(layer, on_gpu) == (torch.float32, False)
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize(("gigabytes", "size"), [(2, 16), (15.8, 64), (23.6, 64), (79.2, 256)])
def test_a_batch_of_features_follows_the_gpus_memory(monkeypatch, gigabytes, size):
    gpu = SimpleNamespace(total_memory=gigabytes * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    assert hardware.inference_batch_size(CUDA) == size


@pytest.mark.parametrize(
    ("gpus", "cores", "tasks", "workers"),
    [(0, 64, 1, 0), (1, 64, 1, 8), (4, 16, 1, 3), (4, 2, 1, 0), (4, 6, 4, 5)],
)
def test_loader_workers_follow_the_cores_of_each_gpu(monkeypatch, gpus, cores, tasks, workers):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", str(tasks))
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", str(cores))
    assert hardware.loader_workers() == workers


@pytest.mark.parametrize("enabled", [True, False])
def test_tf32_holds_only_in_training(enabled):
    backends = torch.backends.cuda.matmul, torch.backends.cudnn
    before = [each.allow_tf32 for each in backends], torch.backends.mkldnn.matmul.fp32_precision
    with hardware.tf32(CUDA, enabled):
        assert [each.allow_tf32 for each in backends] == [enabled, enabled]
    assert [each.allow_tf32 for each in backends] == before[0]
    torch.backends.mkldnn.matmul.fp32_precision = before[1]
