"""The tables and verdicts that benchmarks/ makes from the runs that test the papers' claims."""

import importlib

import pytest
from helpers import PROJECT

from tuwen import UserError
from tuwen.reports.tables.summary import Gain


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    return importlib.import_module("claim_tables")


def record(file, experiment, scores):
    """The middle rate is the best on validation, and the others are on test."""
    runs = importlib.import_module("claim_runs")
    low, chosen, high = runs.RATES
    trained = [(low, 0, 99), (high, 0, 99), *((chosen, *each) for each in enumerate(scores))]
    for rate, seed, score in trained:
        run = {"experiment": experiment, "lr": rate, "seed": seed, "best_epoch": 7 + seed}
        run |= {"parameters": 1000, "val_cider": 40 + (rate == chosen)}
        runs.append_run(file, run | {"test_bleu4": score, "test_cider": 2 * score})


@pytest.mark.parametrize(
    ("low", "high", "claimed", "expected"),
    [
        (0.1, 0.5, 1.8, "holds"),
        (-0.1, 1.7, 1.8, "does not hold"),
        (-0.1, 1.9, 1.8, "cannot tell"),
        (-2, -0.1, 0, "does not hold"),
        (-2, 0.1, 0, "cannot tell"),
    ],
)
def test_a_verdict_follows_from_the_interval(tables, low, high, claimed, expected):
    assert tables.verdict(Gain((low + high) / 2, low, high), claimed) == expected


def test_a_table_has_the_seeds_of_the_rate_that_validation_chose(tables, tmp_path):
    record(file := tmp_path / "claims.csv", "transformer", [19, 20, 21])
    record(file, "transformer_vba_rpa", [20, 21, 22])
    assert tables.claim_table(file, tables.CAPTION_CLAIMS["transformer"]).splitlines()[2:] == [
        "| `transformer` | 1,000 | 7, 8, 9 | 20.00 ± 1.00 | 40.00 ± 2.00 |",
        "| `transformer_vba_rpa` | 1,000 | 7, 8, 9 | 21.00 ± 1.00 | 42.00 ± 2.00 |",
        "| difference |  |  | +1.00 (-1.27 to +3.27) | +2.00 (-2.53 to +6.53) |",
        "| the paper's |  |  | +1.34 |  |",
        "| verdict |  |  | **cannot tell** |  |",
    ]


@pytest.mark.parametrize(("tested", "expected"), [(3, "too few photos"), (100, "holds")])
def test_a_claim_of_one_rate_needs_a_test_set_for_its_verdict(tables, tmp_path, tested, expected):
    runs = importlib.import_module("claim_runs")
    claim = runs.STORY_CLAIMS["scene_graphs"]
    record(file := tmp_path / "claims.csv", "nic", [19, 20, 21])
    for seed in runs.SEEDS:
        for arm, score in ((claim.baseline, 10 + seed), (claim.model, 20 + seed)):
            run = {"experiment": arm, "lr": claim.rates[0], "seed": seed, "best_epoch": 1}
            run |= {"parameters": 1000, "val_cider": 1, "tested": tested}
            runs.append_run(file, run | {"test_bleu4": score, "test_cider": score})
    assert tables.claim_table(file, claim).splitlines()[-2:] == [
        "| the paper's |  |  | +2.09 | +1.83 |",
        f"| verdict |  |  | **{expected}** | **{expected}** |",
    ]
    assert "tested" not in runs.read_runs(file, "nic")[0]


def test_a_missing_seed_gives_no_verdict(tables, tmp_path):
    record(file := tmp_path / "claims.csv", "nic", [19, 20])
    with pytest.raises(UserError, match="lacks runs of nic"):
        tables.claim_table(file, tables.CAPTION_CLAIMS["deep_nic"])


def test_the_search_marks_the_rate_that_validation_chose(tables, tmp_path):
    for claim in tables.CAPTION_CLAIMS.values():
        record(file := tmp_path / "claims.csv", claim.baseline, [1, 2, 3])
        record(file, claim.model, [1, 2, 3])
    assert tables.search_table(file).splitlines()[2] == "| `nic` | 40.0 | **41.0** | 40.0 |"


def test_the_manuals_tables_are_those_of_the_recorded_runs(tables):
    pages = tables.pages_with_tables(tables.RUNS)
    assert len(pages) == 5
    assert pages == {page: page.read_text(encoding="utf-8") for page in pages}
