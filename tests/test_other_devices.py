"""What a GPU needs, as far as a CPU can show it."""

import sys
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import MODELS, PROJECT, checkpoint, run_python, run_training
from pytorch_lightning import LightningModule
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode

from tuwen import UserError, hardware
from tuwen.captioning.networks import vision_boosted_attention
from tuwen.experiment import slurm
from tuwen.vision.pooling import pool_to_grid

CUDA = torch.device("cuda")
READS = {"item", "tolist", "cpu", "numpy", "__bool__", "__float__", "__int__", "__index__"}
SIZED_BY_VALUES = {"nonzero", "unique", "masked_select"}
# Their gradients raise under trainer.deterministic=true on CUDA.
NOT_DETERMINISTIC = {"adaptive_avg_pool2d", "adaptive_max_pool2d", "grid_sample"}


class Waits(TorchFunctionMode):
    """Counts, by the file that makes them, the calls in which a host would wait for its GPU."""

    def __init__(self):
        super().__init__()
        self.places, self.functions = Counter(), set()

    def __torch_function__(self, function, types, arguments=(), named=None):
        name, named = function.__name__, named or {}
        self.functions.add(name)
        is_masked = name == "__getitem__" and getattr(arguments[1], "dtype", 0) == torch.bool
        is_unsized = name == "repeat_interleave" and "output_size" not in named
        if name in READS | SIZED_BY_VALUES or is_masked or is_unsized:
            *outer, caller, _ = traceback.extract_stack()
            is_loading = any(frame.name == "collate" for frame in (*outer, caller))
            if not (is_loading or "batch_sizes.tolist" in caller.line):  # both are on the host
                self.places[Path(caller.filename).name] += 1
        return function(*arguments, **named)


# Captions are packed by their lengths, which the host must know. Logging and callbacks add none.
PACKING = {
    "deep_nic": {"captioning.py": 1, "layouts.py": 1, "deep_nic.py": 1},
    "transformer_vba_rpa": {"captioning.py": 1, "layouts.py": 1, "transformer.py": 1},
    "chinese_caption_dual_att": {"captioning.py": 1, "layouts.py": 1},
    "visual_story": {"story.py": 5, "masking_utils.py": 3},  # the last is transformers'
    "dfgan_cbam": {},
}


@pytest.mark.parametrize("experiment", PACKING)
def test_a_step_waits_for_the_device_only_to_pack_captions(experiment, tmp_path, monkeypatch):
    waits = Waits()
    monkeypatch.setattr(vision_boosted_attention, "RUNNING_SUM_ON", set())  # as on a GPU

    def watch(module, batch, number):
        if module.trainer.loggers and number in (1, 2):  # from one step's start to the next's
            waits.__enter__() if number == 1 else waits.__exit__(None, None, None)

    monkeypatch.setattr(LightningModule, "on_train_batch_start", watch)
    run_training(tmp_path, f"experiment={experiment}", *MODELS[experiment])
    assert waits.places == PACKING[experiment]
    assert "backward" in waits.functions and not waits.functions & NOT_DETERMINISTIC


@pytest.mark.parametrize(("side", "size"), [(7, 4), (7, 14), (8, 4), (7, 1), (3, 3), (16, 7)])
def test_pooling_is_adaptive_pooling(side, size):
    x = torch.randn(2, 3, side, side + 1)
    torch.testing.assert_close(pool_to_grid(x, size), F.adaptive_avg_pool2d(x, size))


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


@pytest.mark.parametrize(
    ("started", "devices", "nodes", "outcome"),
    [
        (None, 2, 1, "LightningEnvironment"),  # sbatch --ntasks=1 or 2, with no srun
        (1, 2, 1, "LightningEnvironment"),
        (2, 2, 1, "SLURMEnvironment"),
        (2, 1, 1, "--ntasks-per-node=1"),
        (2, 4, 1, "--ntasks-per-node=4"),
        (None, 2, 2, "srun --nodes=2"),
    ],
)
def test_slurm_gives_the_devices_asked_for_or_the_remedy(
    monkeypatch, started, devices, nodes, outcome
):
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": str(started or 1), "SLURM_NNODES": str(nodes)}
    monkeypatch.setattr(
        "os.environ", job | ({"SLURM_STEP_NUM_TASKS": str(started)} if started else {})
    )
    try:
        slurm.require_a_task_for_each_device(devices, nodes)
        assert type(slurm.slurm_environment()).__name__ == outcome
    except UserError as error:
        assert outcome in str(error)


@pytest.mark.slow
@pytest.mark.parametrize("experiment", [name for name in MODELS if name != "best_painter"])
def test_a_compiled_run_learns_the_same_weights(experiment, tmp_path, monkeypatch):
    graphs = []
    # It traces, and spares the minutes of Inductor's C++ compiler.
    tracing = partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph)
    monkeypatch.setattr(torch, "compile", tracing)
    settings = [f"experiment={experiment}", *MODELS[experiment], "trainer.max_steps=3"]
    run_training(tmp_path / "eager", *settings)
    run_training(tmp_path / "compiled", *settings, "compile=true")
    torch.compiler.reset()
    eager, compiled = (checkpoint(tmp_path / run)["state_dict"] for run in ("eager", "compiled"))
    assert graphs
    torch.testing.assert_close(compiled, eager)


@pytest.mark.slow
@pytest.mark.parametrize("experiment", PACKING)
def test_the_checks_of_a_machine_pass_small(experiment):
    script = PROJECT / "benchmarks/machine.py"
    result = run_python(script, experiment, "--small", "--steps=3", "data.photos=20")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("%\n") == 3


@pytest.mark.slow
def test_without_a_gpu_its_checks_fail(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_python(PROJECT / "benchmarks/machine.py")
    assert result.returncode == 1 and "no CUDA GPU" in result.stderr


def test_the_doctor_gives_the_remedy_for_what_is_missing(cli, no_java, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gradio", None)
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path / "file/cache"))
    status, found, _ = cli("doctor")
    assert status == 0 and "slurm is installed" in found
    assert all(remedy in found for remedy in ("default-jre", "'.[ui]'", "Point TUWEN_CACHE"))
