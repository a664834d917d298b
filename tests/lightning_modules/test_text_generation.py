"""Validation of the modules that generate text."""

import pytest
from helpers import load_data, read_history, run_training

import tuwen
from tuwen.metrics.captions import score_captions


@pytest.mark.slow
def test_validation_scores_raw_references_in_the_scoring_tokenizer(tmp_path):
    data = ["data.language=zh", "data.photos=100"]
    text = ["text.tokenizer=jieba", "text.min_count=40", "scoring.tokenizer=char"]
    run_training(tmp_path / "run", *data, *text, "data.batch_size=4")
    model, records = tuwen.load(tmp_path / "run"), load_data("demo", "null", *data).checked.records
    references = {record.name: record.captions for record in records["val"]}
    assert "背景" in str(references) and "背景" not in model.vocabulary.words
    written = {record.name: model.caption(record.path) for record in records["val"]}
    expected = score_captions(references, written, "char", meteor=False).values["cider"]
    (epoch,) = read_history(tmp_path / "run")
    assert expected > 1 and float(epoch["val/cider"]) == pytest.approx(expected, abs=1e-3)
