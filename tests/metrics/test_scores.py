import math
import os
import shutil

import psutil
import pytest
import torch
from helpers import write
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from tuwen import UserError
from tuwen.captioning.habits import caption_habits
from tuwen.captioning.label_scores import threshold_table
from tuwen.metrics import java
from tuwen.metrics.captions import score_captions
from tuwen.metrics.gathered import CaptionMetric, Outcome
from tuwen.metrics.score_files import score_files

REFERENCES = {"1": ["a dog runs on the grass"], "2": ["two cats sleep in one bed"]}
CANDIDATES = {"1": "a dog runs on the sand", "2": "two cats sleep in one bed"}


def test_scores_equal_their_formulas():
    scores = score_captions(REFERENCES, CANDIDATES, "space", meteor=False)
    precisions = [11 / 12, 9 / 10, 7 / 8, 5 / 6]
    cider_of_first = 10 * (5 / 6 + 4 / 5 + 3 / 4 + 2 / 3) / 4
    expected = {f"bleu{n}": 100 * math.prod(precisions[:n]) ** (1 / n) for n in range(1, 5)}
    expected |= {"rouge_l": 100 * (5 / 6 + 1) / 2, "cider": 100 * (cider_of_first + 10) / 2}
    assert scores.values == pytest.approx(expected, abs=1e-3)


def test_ptb_tokens_are_pycocoevalcaps_whatever_the_line_breaks(needs_java):
    texts = ["A man's dog (brown) can't run...", 'The "U.S." flag, 3.5 m', "", "a café"]
    theirs = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in enumerate(texts)})
    assert java.ptb_tokenize(texts) == [theirs[n][0] for n in range(len(texts))]
    assert java.ptb_tokenize(["a\rb", "c\u2028d\x0be\x85f", "g"]) == ["a b", "c d e f", "g"]


@pytest.mark.slow
def test_meteor_is_right_in_a_decimal_comma_locale(needs_java, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    references = {"1": ["a dog ||| runs"], "2": ["two cats sleep"]}
    scores = score_captions(references, {"1": "a dog runs", "2": "two cats sleep"}, "space")
    assert scores.values["meteor"] == pytest.approx(100)


@pytest.mark.slow
def test_the_protocol_says_how_meteor_cuts_chinese(needs_java):
    scores = score_captions({"1": ["一只狗在跑"]}, {"1": "一只狗在跑"}, "char")
    assert "meteor" in scores.values and "characters" in scores.protocol["meteor"]


def test_without_java_the_protocol_says_so(no_java):
    scores = score_captions(REFERENCES, {"1": "A dog runs on the sand.", "2": CANDIDATES["2"]})
    assert scores.values == score_captions(REFERENCES, CANDIDATES, "space", meteor=False).values
    assert "no Java" in scores.protocol["tokenizer"]
    assert "apt install" in scores.protocol["absent"]["meteor"]


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for Java is a shell script")
@pytest.mark.parametrize("script", ["exit 1", "echo nonsense", f"{shutil.which('sleep')} 987"])
def test_a_java_that_dies_or_hangs_costs_meteor_alone(tmp_path, monkeypatch, script):
    write(tmp_path / "java", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(java, "TIMEOUT_SECONDS", 0.3)
    before = set(psutil.Process().children(recursive=True))
    scores = score_captions(REFERENCES, CANDIDATES)
    assert "cider" in scores.values and "meteor" not in scores.values
    assert "Java failed" in scores.protocol["absent"]["meteor"]
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_single_photo_has_an_explanation_for_cider():
    scores = score_captions({"1": ["a dog"]}, {"1": "a dog"}, "space", meteor=False)
    assert (
        "cider" not in scores.values
        and "two different photos" in scores.protocol["absent"]["cider"]
    )


def test_batches_and_repeats_do_not_change_corpus_scores():
    outcomes = [Outcome(k, CANDIDATES[k], REFERENCES[k], 3.0 * int(k), 1, 2) for k in REFERENCES]
    metric = CaptionMetric("space")
    for outcome in [*outcomes, outcomes[0]]:
        metric.update([outcome])
    whole = score_captions(REFERENCES, CANDIDATES, "space", meteor=False).values
    assert metric.compute() == {"loss": 9 / 4, "accuracy": 50, **whole}


@pytest.mark.parametrize("tokenizer", ["thulac", "jieba", "char"])
def test_chinese_scores_ignore_spacing_and_punctuation(tokenizer):
    references = {"1": ["一只狗在草地上玩iPhone。"], "2": ["两个孩子在海边玩水。"]}
    forms = [
        "一只狗在雪地上玩iPhone",
        "一只 狗 在 雪地 上 玩 iphone 。",
        " ".join("一只狗在雪地上玩iPhone！"),
    ]
    first, *others = (
        score_captions(references, {"1": form, "2": "两个孩子"}, tokenizer, meteor=False).values
        for form in forms
    )
    assert others == [first, first] and 0 < first["bleu1"] < 100


def test_chinese_is_not_scored_as_english():
    assert (
        "thulac" in score_captions({"1": ["狗"]}, {"1": "狗"}, meteor=False).protocol["tokenizer"]
    )
    with pytest.raises(UserError, match="thulac or char"):
        score_captions({"1": ["狗"]}, {"1": "狗"}, "english")


@pytest.fixture
def score(tmp_path):
    coco = {
        "images": [{"id": int(key), "file_name": f"val/COCO_{key}.jpg"} for key in REFERENCES],
        "annotations": [{"image_id": int(k), "caption": text} for k, (text,) in REFERENCES.items()],
    }

    def score(names, subset=False):
        rows = [
            {"image_id": n, "caption": c}
            for n, c in zip(names, [*CANDIDATES.values(), "x"], strict=False)
        ]
        files = write(tmp_path / "r.json", coco), write(tmp_path / "c.json", rows)
        return score_files(*files, "space", subset, meteor=False)

    return score


@pytest.mark.parametrize(
    "form", ["{}", "COCO_{}", "COCO_{}.jpg", "/data/val/COCO_{}.jpg", "D:\\val\\COCO_{}.jpg"]
)
def test_a_photo_is_matched_by_id_name_or_path(score, form):
    expected = score_captions(REFERENCES, CANDIDATES, "space", meteor=False).values
    assert score([form.format(1), form.format(2)]).values == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([1], r"(?s)1 missing.*--subset"),
        ([1, 2, 3], "1 extra"),
        ([1, 2, "COCO_2.jpg"], "1 repeated"),
        ([1, "train/COCO_2.jpg"], "1 extra"),
    ],
)
def test_missing_extra_and_repeated_ids_are_counted(score, names, message):
    with pytest.raises(UserError, match=message):
        score(names)


def test_a_subset_is_recorded(score):
    assert score([1], subset=True).protocol["subset"] == "1 of 2 photos"


def test_tagger_precision_recall_and_f1():
    probabilities, targets = (
        torch.tensor([[0.9, 0.6, 0.2, 0.1]]),
        torch.tensor([[1, 0, 1, 1]]).bool(),
    )
    assert threshold_table(probabilities, targets, [0.5, 0.95]) == [
        {"threshold": 0.5, "precision": 50, "recall": 33.33, "f1": 40},
        {"threshold": 0.95, "recall": 0, "f1": 0},
    ]


def test_habits_count_copies_and_broken_endings():
    training = [text.split() for text in ("a dog runs", "a dog with a ball", "a ball")]
    written = [text.split() for text in ("a dog runs", "a dog runs", "a dog with a", "dog ball")]
    assert caption_habits(written, training) == {
        "length": 3,
        "vocabulary": 5,
        "different": 75,
        "copied": 50,
        "odd_endings": 25,
    }
