import pytest
import torch
from helpers import compose, run_training

from tuwen.captioning.networks.adding import Adder
from tuwen.experiment.building import build


def test_the_answer_is_the_sum_of_a_marked_number_in_each_half():
    data = build("data", compose("experiment=adding_problem", "data.length=10").data)
    sequences, sums = data.problems("test")
    numbers, marks = sequences.unbind(2)
    assert marks.unflatten(1, (2, 5)).sum(2).eq(1).all()
    torch.testing.assert_close(numbers[marks.bool()].view(-1, 2).sum(1), sums)
    assert (sums - 1).square().mean().item() == pytest.approx(1 / 6, abs=0.02)
    assert not torch.equal(sequences, data.problems("val")[0])


@pytest.mark.parametrize("cell", ["indrnn", "lstm", "rnn"])
def test_each_sequence_is_read_alone_and_from_its_start(cell):
    adder, sequences = Adder(6, cell, 2, 16), torch.rand(3, 6, 2, requires_grad=True)
    adder(sequences)[1].backward()
    assert sequences.grad[:, 0].ne(0).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("cell", ["indrnn", "lstm"])
@pytest.mark.slow
def test_a_short_problem_is_learned(tmp_path, cell):
    size = ["data.length=6", "model.depth=2", "trainer.max_epochs=6", "optimizer.lr=0.01"]
    settings = ["experiment=adding_problem", "preset=demo", f"model.cell={cell}", *size]
    assert run_training(tmp_path, *settings)["test"]["mse"] < 0.02
