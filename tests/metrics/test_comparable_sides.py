"""Both sides of a score are in one script, of one size, and about the same photos."""

import json

import numpy as np
import pytest
from helpers import write
from PIL import Image, ImageOps

from tuwen import UserError
from tuwen.metrics.breakdown import break_down
from tuwen.metrics.captions import score_captions
from tuwen.metrics.comparison import compare_outputs
from tuwen.metrics.file_pairs import read_pairs
from tuwen.metrics.picture_folders import score_folders
from tuwen.metrics.samples import Sample
from tuwen.metrics.score_files import score_files
from tuwen.metrics.stories import score_stories
from tuwen.text.chinese import simplified

SIMPLIFIED = {"a": "一个男人骑着红色的马", "b": "两只鸟在屋里", "c": "女孩坐着吃苹果"}
TRADITIONAL = {"a": "一個男人騎著紅色的馬", "b": "兩隻鳥在屋裏", "c": "女孩坐着吃苹果"}
ANIMALS = ["ant", "bee", "cat", "dog", "eel", "fox"]


def listed(texts):
    return {name: [text] for name, text in texts.items()}


def scored(references, candidates, **options):
    return score_files(references, candidates, "space", meteor=False, **options)


@pytest.mark.parametrize(
    ("references", "candidates", "key"),
    [
        (SIMPLIFIED, TRADITIONAL, "converted_candidates"),
        (TRADITIONAL, SIMPLIFIED, "converted_references"),
    ],
)
def test_traditional_and_simplified_chinese_compare_as_one(references, candidates, key):
    found = score_captions(listed(references), candidates, "char", meteor=False)
    assert found.values["bleu4"] == pytest.approx(100)
    assert [name for name in found.protocol if name.startswith("converted")] == [key]
    assert found.protocol[key].startswith("2 from Traditional to Simplified Chinese, by OpenCC")


def test_simplified_chinese_and_japanese_stay_as_they_are():
    assert simplified("女孩坐著") == "女孩坐着"
    for text in ("著名的土著有什么显著的原著", "一只狗在玩iPhone 15"):
        assert simplified(text) == text
    found = score_captions({"a": ["東京の馬"]}, {"a": "東京の馬"}, "char", meteor=False)
    assert found.candidate_tokens == ["東 京 の 馬"]


def test_english_stories_lose_what_vists_code_drops():
    story = "we walked along the river all day and then sat down to rest . " * 5
    references = {"a": [f"{story}the café was shut \u2026"], "b": [story]}
    found = score_stories(
        references, {"a": f"{story}the caf\xa0was shut", "b": story}, meteor=False
    )
    assert found.values["rouge_l"] == pytest.approx(100)
    assert found.protocol["converted_references"].startswith("1 without their characters outside")


@pytest.mark.parametrize("story", ["мы пошли домой .", "il a été à la fête .", "我们 回家 了"])
def test_stories_in_other_languages_keep_their_letters(story):
    with pytest.raises(UserError, match="drops all but ASCII"):
        score_stories({"a": [story]}, {"a": story}, None, "vist", meteor=False)
    (tokens,) = score_stories({"a": [story]}, {"a": story}, meteor=False).candidate_tokens
    assert tokens.replace(" ", "") == story.replace(" ", "")


def test_empty_candidates_are_counted_and_all_of_them_get_a_warning(tmp_path, capsys):
    references = write(tmp_path / "r.json", {"a": "a dog", "b": "a cat"})
    for other, count in (("a cat", 1), (" ", 2)):
        found = scored(references, write(tmp_path / "c.json", {"a": "", "b": other}))
        assert found.protocol["empty_candidates"] == count
        assert ("every candidate is empty" in capsys.readouterr().err) == (count == 2)


def test_a_comparison_keeps_each_systems_own_counts(tmp_path):
    texts = {f"{n}.jpg": f"photo number {n}" for n in range(30)}
    files = [write(tmp_path / "a.json", texts), write(tmp_path / "b.json", texts | {"0.jpg": ""})]
    protocol = compare_outputs(*files, files[0], "space").protocol
    assert {key: n for key, n in protocol.items() if "empty" in key} == {"empty_candidates_b": 1}


@pytest.fixture
def karpathy(tmp_path):
    """`imgid` counts from 0 and the files from 1. The last two photos are for test."""
    images = [
        {"imgid": n, "filename": f"{n + 1}.tif", "split": "test" if n > 3 else "train"}
        | {"sentences": [{"raw": name}]}
        for n, name in enumerate(ANIMALS)
    ]
    return write(tmp_path / "dataset.json", {"images": images})


def results(folder, texts):
    return write(folder / "c.json", [{"image_id": n, "caption": t} for n, t in texts.items()])


@pytest.mark.parametrize("first", [4, 5], ids=["imgid", "file name"])
def test_numbers_that_name_exactly_one_split_are_paired_with_it(tmp_path, karpathy, first):
    found = scored(karpathy, results(tmp_path, {first: "eel", first + 1: "fox"}), subset=True)
    assert found.texts == {"5.tif": "eel", "6.tif": "fox"}


def test_numbers_that_may_mean_other_photos_are_asked_about(tmp_path, karpathy):
    candidates = results(tmp_path, {1: "bee", 2: "cat"})
    with pytest.raises(UserError, match=r"(?s)2\.tif, by imgid.*1\.tif, by the file's name"):
        scored(karpathy, candidates, subset=True)
    choices = {("id", "imgid"): 100, ("image", "imgid"): 100, ("image", "filename"): 0}
    for (role, name), right in choices.items():
        found = scored(karpathy, candidates, subset=True, reference_fields={role: name})
        assert found.values["rouge_l"] == right
    with pytest.raises(UserError, match="no reference has the id 6"):
        scored(karpathy, results(tmp_path, {6: "fox"}), reference_fields={"id": "imgid"})


def test_a_tables_own_id_is_a_rival_of_its_file_names(tmp_path):
    references = write(tmp_path / "r.csv", "id,image,caption\n1,2.jpg,ant\n2,1.jpg,bee\n")
    with pytest.raises(UserError, match="--reference-field id=id"):
        scored(references, results(tmp_path, {1: "ant", 2: "bee"}))


def test_a_photo_that_is_named_by_its_id_is_found_by_its_file(tmp_path, karpathy):
    for name in ("1.tif", "2.tif"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    candidates = results(tmp_path, {1: "bee"})
    pairs = read_pairs(karpathy, candidates, True, reference_fields={"image": "imgid"})
    assert pairs.samples(True, tmp_path)[0].sources == [tmp_path / "2.tif"]


def test_one_question_of_a_file_is_scored(cli, tmp_path):
    rows = [{"image": "a", "question": q, "text": t} for q, t in [("What?", "ant"), ("Why?", "no")]]
    files = write(tmp_path / "r.json", rows), write(tmp_path / "c.json", {"a": "no"})
    options = ["--tokenizer", "space", "--no-meteor", "--json", "--question", "what"]
    found = json.loads(cli("score", *files, *options)[1])
    assert (found["rouge_l"], found["protocol"]["question"]) == (0, "What?")


def test_scores_break_down_by_a_field_of_cocos_photos(tmp_path):
    document = {
        "images": [{"id": n, "domain": "in" if n < 4 else "out"} for n in range(6)],
        "annotations": [{"image_id": n, "caption": name} for n, name in enumerate(ANIMALS)],
    }
    candidates = results(tmp_path, dict(enumerate([*ANIMALS[:4], "no", "no"])))
    groups = scored(write(tmp_path / "r.json", document), candidates, by=["domain"]).breakdowns
    found = {name: (of["photos"], of["rouge_l"]) for name, of in groups["domain"].items()}
    assert found == {"in": (4, 100), "out": (2, 0)}


def test_a_breakdown_goes_over_the_whole_set_only_once():
    class Counting(dict):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    texts = Counting({name: name for name in ANIMALS})
    scores = score_captions(listed(texts), texts, "space", meteor=False)
    samples = [Sample(name, name, [name], [], {"own": [name]}) for name in ANIMALS]
    texts.passes = 0
    assert len(break_down(scores, samples, "own")) == 6 and texts.passes == 1


def test_photos_and_their_small_copies_are_compared_at_one_size(tmp_path):
    generator, real, small = np.random.default_rng(0), tmp_path / "real", tmp_path / "small"
    real.mkdir(), small.mkdir()
    for n in range(5):
        photo = Image.fromarray(generator.integers(0, 256, (60, 80, 3), np.uint8))
        photo.save(real / f"{n}.png")
        ImageOps.fit(photo, (16, 16)).save(small / f"{n}.png")
    for folders in ((real, small), (small, real)):
        found = score_folders(*folders, "tiny")
        assert found.values["fd_tiny"] == pytest.approx(0, abs=1e-4)
        assert found.protocol["image_size"] == 16
    assert (found.protocol["real_sizes"], found.protocol["generated_sizes"]) == ("16x16", "80x60")
    assert score_folders(real, real, "tiny").protocol["image_size"] == "80x60"
    assert score_folders(real, small, "tiny", size=8).protocol["image_size"] == 8
