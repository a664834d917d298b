import pytest
import torch
from helpers import read_json
from torch import nn

from tuwen.experiment import results
from tuwen.training.costs import TIMED, Work, count_flops

STEPS, SIZE = 5, 8


@pytest.mark.parametrize(
    ("layer", "multiply_adds"),
    [
        (lambda: nn.Linear(SIZE, 3), STEPS * SIZE * 3),
        (lambda: nn.LSTM(SIZE, 4, 2, batch_first=True), STEPS * 16 * (SIZE + 4 + 4 + 4)),
        (lambda: nn.GRU(SIZE, 4, batch_first=True), STEPS * 12 * (SIZE + 4)),
        (
            lambda: nn.TransformerEncoderLayer(SIZE, 2, 16, batch_first=True),
            STEPS * SIZE * (4 * SIZE + 2 * STEPS + 2 * 16),
        ),
    ],
    ids=["linear", "lstm", "gru", "transformer"],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fused_kernels_are_counted(layer, multiply_adds, mode):
    network, steps = layer().eval(), torch.randn(1, STEPS, SIZE)
    work = Work(mode()(lambda: network(steps)), photos=2)
    assert count_flops([work]) == multiply_adds
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.slow
@pytest.mark.parametrize("run", ["english_run", "chinese_run", "story_run", "gan_run"])
def test_a_run_records_its_costs(request, run):
    folder = request.getfixturevalue(run)
    costs = read_json(folder / "costs.json")
    assert costs.keys() == {"format_version", "hardware", "outputs", "seconds", "flops"}
    assert costs["flops"] > read_json(folder / "metrics.json")["model"]["parameters"]


def test_a_cost_that_cannot_be_measured_is_absent_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "TIMED", 1)
    results.write_costs(tmp_path, [Work(lambda: 1 / 0)], torch.device("cpu"))
    costs = read_json(tmp_path / "costs.json")
    assert "flops" not in costs and costs["absent"]["flops"] == "division by zero"


def test_flops_are_the_mean_of_every_timed_output(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "TIMED", TIMED)
    works = [Work(lambda n=n: torch.ones(n, 1) @ torch.ones(1, 1)) for n in (1, 1, 1, 1, 11, 99)]
    results.write_costs(tmp_path, works, torch.device("cpu"))
    assert read_json(tmp_path / "costs.json").items() >= {"flops": 6, "outputs": 5}.items()
