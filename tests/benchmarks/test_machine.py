"""The checks of a machine."""

import pytest
from helpers import PROJECT, run_python

# Captions are packed by their lengths, which the host must know. Logging and callbacks add none.
PACKING = {
    "deep_nic": {"captioning.py": 1, "layouts.py": 1, "deep_nic.py": 1},
    "transformer_vba_rpa": {"captioning.py": 1, "layouts.py": 1, "transformer.py": 1},
    "chinese_caption_dual_att": {"captioning.py": 1, "layouts.py": 1},
    "visual_story": {"story.py": 5, "masking_utils.py": 3},  # the last is transformers'
    "dfgan_cbam": {},
}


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
