"""Training on a GPU or under SLURM, as far as a CPU can show it."""

import sys
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import MODELS, PACKING, checkpoint, run_training
from pytorch_lightning import LightningModule
from torch.overrides import TorchFunctionMode

from tuwen import UserError
from tuwen.captioning.networks import vision_boosted_attention
from tuwen.experiment import slurm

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


def test_the_doctor_gives_the_remedy_for_what_is_missing(cli, no_java, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gradio", None)
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path / "file/cache"))
    status, found, _ = cli("doctor")
    assert status == 0 and "slurm is installed" in found
    assert all(remedy in found for remedy in ("default-jre", "'.[ui]'", "Point TUWEN_CACHE"))
