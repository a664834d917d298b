"""The tables and verdicts that benchmarks/ makes from the runs that test the papers' claims."""

import importlib
from itertools import product

import pytest
from helpers import PROJECT, compose, read_history
from omegaconf import OmegaConf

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


@pytest.mark.parametrize(
    ("model", "difference", "expected"),
    [
        (900, "-100.00 (-122.67 to -77.33)", "holds"),
        (990, "-10.00 (-32.67 to +12.67)", "cannot tell"),
        (1100, "+100.00 (+77.33 to +122.67)", "does not hold"),
    ],
)
def test_a_distance_must_fall_for_the_whole_model(tables, tmp_path, model, difference, expected):
    runs, claim = importlib.import_module("claim_runs"), tables.PICTURE_CLAIMS["gan_parts"]
    for arm, distance in zip(claim.arms, [1000, 500, 1500, model], strict=True):
        for seed in runs.SEEDS:
            run = {"experiment": arm, "lr": claim.rates[0], "seed": seed, "best_epoch": 1}
            run |= {"parameters": 1, "test_fd_dinov2": distance + 10 * seed, "test_kd_dinov2": 1}
            run |= {"val_fd_dinov2": 0, "val_fd_dinov2@2": 2 * distance, "val_fd_dinov2@10": seed}
            runs.append_run(file := tmp_path / "claims.csv", run)
    *_, whole, _, verdict = tables.claim_table(file, claim).splitlines()
    assert whole.startswith(f"| difference of `dfgan_cbam` |  |  | {difference} |")
    assert verdict == f"| verdict |  |  | **{expected}** |  |"
    header, _, first, *_ = tables.curve_table(file, claim).splitlines()
    assert header.endswith("by epoch | 2 | 10 |") and first == "| `dfgan` | 2,000 | 1 |"


def test_the_gans_arms_are_those_of_its_study(tables):
    arms = tables.PICTURE_CLAIMS["gan_parts"].arms
    study = OmegaConf.load(PROJECT / "conf/study/gan_parts.yaml").hydra.sweeper.params
    swept = product(*([f"{name}={v}" for v in values.split(",")] for name, values in study.items()))
    expected = [compose("study=gan_parts", *settings).model for settings in swept]
    assert [compose(*f"experiment={arm}".split()).model for arm in arms] == expected


def test_a_gans_record_has_its_distance_at_each_validation(tables, gan_run, monkeypatch):
    claims = importlib.import_module("claims")
    monkeypatch.setattr(claims, "CURVE", "fd_tiny")
    record, history = claims.record_of(gan_run), read_history(gan_run)
    curve = {name: float(value) for name, value in record.items() if "@" in name}
    assert curve == {f"val_fd_tiny@{n + 1}": float(history[n]["val/fd_tiny"]) for n in range(2)}
    assert record["tested"] > 1 and "test_cider" not in record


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
    assert len(pages) == 6
    assert pages == {page: page.read_text(encoding="utf-8") for page in pages}
