"""The checks of a machine."""

import pytest
from helpers import PACKING, PROJECT, run_python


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
