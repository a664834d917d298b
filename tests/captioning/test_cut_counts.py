"""Whatever a limit cuts is marked in a run's outputs, and counted."""

import json

import pytest
from helpers import read_json, read_predictions, run_training


@pytest.mark.slow
def test_a_run_marks_and_counts_the_captions_that_it_cut(cli, tmp_path):
    metrics = run_training(tmp_path, "search.max_length=2", "text.max_words=3")
    marked = [line for line in read_predictions(tmp_path) if line.get("cut")]
    assert metrics["cut"]["test"] == len(marked) > 0 and metrics["cut"]["training"] > 0
    assert "cut" not in metrics["protocol"]["test"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{marked[0]['caption']} [cut]" in page and "Cut at a length limit" in page
    files = tmp_path / "references.json", tmp_path / "predictions.jsonl"
    status, printed, notes = cli("score", *files, "--json", "--no-meteor")
    assert status == 0 and json.loads(printed)["cider"] == metrics["test"]["cider"], notes


@pytest.mark.slow
def test_a_story_run_marks_and_counts_the_sentences_that_it_cut(cli, tmp_path):
    limits = ["search.max_length=1", "text.max_words=1", "scoring.tokenizer=space"]
    run_training(tmp_path, "experiment=visual_story", *limits)
    lines, cut = read_predictions(tmp_path), read_json(tmp_path / "metrics.json")["cut"]
    assert cut["test"] == sum(len(line["sentences"]) for line in lines) and cut["training"] > 0
    assert lines[0]["cut"] == [*range(len(lines[0]["sentences"]))]
    assert " [cut]</p>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    _, printed, notes = cli("story", tmp_path, *lines[0]["images"])
    assert printed.endswith("\tcut\n") and "Raise --max-length" in notes
