import json

import numpy as np
import pytest
from helpers import write

from tuwen.metrics.bootstrap import corpus_scores, paired_bootstrap, photo_counts
from tuwen.metrics.captions import score_captions

WORDS = [f"w{number}" for number in range(60)]


def photos(count, chance):
    return {f"{n}.jpg": list(chance.choice(WORDS, chance.integers(7, 12))) for n in range(count)}


def garbled(words, share, chance):
    kept = words[: len(words) - chance.integers(3)]
    return " ".join(chance.choice(WORDS) if chance.random() < share else word for word in kept)


def world(count, errors, seed=0):
    """References, and a system's captions for each share of wrong words."""
    chance = np.random.default_rng(seed)
    truth = photos(count, chance)
    references = {n: [garbled(words, 0.1, chance) for _ in "12"] for n, words in truth.items()}
    systems = [{n: garbled(words, e, chance) for n, words in truth.items()} for e in errors]
    return references, *systems


def scored(references, candidates):
    return score_captions(references, candidates, "space", meteor=False)


@pytest.fixture
def files(tmp_path):
    names = ["references.json", "a.json", "b.json"]
    return [write(tmp_path / n, c) for n, c in zip(names, world(60, [0.4, 0.2]), strict=True)]


def test_a_resample_is_scored_as_pycocoevalcap_scores_those_photos():
    references, candidates = world(12, [0.3])
    candidates["0.jpg"], drawn = "", [0, 3, 3, 3, 4, 7, 7, 11]
    whole, names = scored(references, candidates), sorted(references)
    copies = [
        {str(n): side[names[row]] for n, row in enumerate(drawn)}
        for side in (references, candidates)
    ]
    expected = scored(*copies).values
    expected["cider"] = np.mean([whole.by_photo[names[row]] for row in drawn])
    found = corpus_scores(photo_counts(whole)[drawn].mean(0))
    assert {key: value.item() for key, value in found.items()} == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_equally_good_systems_differ_in_about_one_comparison_of_twenty():
    references, *systems = world(100, [0.3] * 2)
    counts = np.stack([photo_counts(scored(references, system)) for system in systems])
    chance, called = np.random.default_rng(0), []
    for seed in range(400):
        sides = chance.integers(2, size=100)  # each photo's two captions are dealt at random
        a, b = counts[sides, range(100)], counts[1 - sides, range(100)]
        called.append([found.p < 0.05 for found in paired_bootstrap(a, b, 400, seed).values()])
    assert np.mean(called, axis=0) == pytest.approx(0.05, abs=0.03)


def test_the_better_system_is_found_with_the_photos_that_show_it(cli, files):
    references, a, b = files
    command = ["compare", a, b, "--references", references, "--tokenizer", "space"]
    result = json.loads(cli(*command, "--json")[1])
    alone = json.loads(
        cli("score", references, b, "--tokenizer", "space", "--no-meteor", "--json")[1]
    )
    for key in ("bleu1", "bleu4", "rouge_l", "cider"):
        found = result[key]
        assert found["b"] == pytest.approx(alone[key], abs=1e-3) and found["p"] < 0.01
        assert 0 < found["low"] < found["difference"] < found["high"]
    best = result["favour_b"][0]
    assert best["b"] == json.loads(b.read_text())[best["image"]]
    assert best["lead"] > result["favour_b"][-1]["lead"] > 0
    assert f"B: {best['b']}" in cli(*command)[1]


def test_a_run_equals_itself(cli, english_run):
    result = json.loads(
        cli("compare", english_run, english_run, "--tokenizer", "space", "--json")[1]
    )
    assert [result["cider"][key] for key in ("difference", "low", "high", "p")] == [0, 0, 0, 1]
    assert result["favour_a"] == result["favour_b"] == []


def test_what_cannot_be_paired_is_refused(cli, files, tmp_path):
    references, a, _ = files
    assert "Add --references" in cli("compare", *(write(tmp_path / "x/a.json", {}),) * 2)[2]
    assert "finished run" in cli("compare", a, tmp_path / "x")[2]

    other_references, other = world(60, [0.2], seed=1)
    write(tmp_path / "other/references.json", other_references)
    other_file = write(tmp_path / "other/b.json", other)
    assert "different photos" in cli("compare", a, other_file, "--tokenizer", "space")[2]

    few = write(tmp_path / "few.json", dict(list(other.items())[:5]))
    options = ["--references", references, "--tokenizer", "space"]
    assert "55 missing" in cli("compare", a, few, *options)[2]
    assert "at least 30" in cli("compare", few, few, *options, "--subset")[2]


def test_two_runs_may_name_the_same_photos_differently(cli, tmp_path):
    references, worse, better = world(60, [0.4, 0.2])
    for run, prefix, captions in (("a", "", worse), ("b", "", better), ("c", "val/", better)):
        write(tmp_path / run / "references.json", {prefix + n: r for n, r in references.items()})
        lines = [json.dumps({"image": prefix + n, "caption": c}) for n, c in captions.items()]
        write(tmp_path / run / "predictions.jsonl", "\n".join(lines))
    same, renamed = (
        cli("compare", tmp_path / "a", tmp_path / run, "--tokenizer", "space", "--json")
        for run in "bc"
    )
    assert renamed[:2] == same[:2] and json.loads(same[1])["favour_b"]
