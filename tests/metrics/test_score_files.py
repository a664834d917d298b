"""Pairing a file of candidates with its references."""

import json
import shutil
from unicodedata import normalize

import pytest
from helpers import write
from pycocoevalcap.meteor import meteor as coco_meteor

from tuwen import UserError
from tuwen.metrics import java
from tuwen.metrics.score_files import score_files
from tuwen.metrics.stories import score_stories

TEXTS = {"a.jpg": "a brown dog runs home", "b.jpg": "the red café is closed"}
COCO = {
    "images": [{"id": n, "file_name": name} for n, name in enumerate(TEXTS, start=1)],
    "annotations": [{"image_id": n, "caption": t} for n, t in enumerate(TEXTS.values(), start=1)],
}


@pytest.fixture
def scored(tmp_path):
    def score(references, candidates, **options):
        files = write(tmp_path / "r.json", references), write(tmp_path / "c.json", candidates)
        return score_files(*files, "space", meteor=False, **options)

    return score


def test_a_files_name_beats_an_id_that_is_a_rows_number(scored):
    pairs = enumerate(reversed(TEXTS.items()), start=1)
    rows = [{"image_id": n, "file_name": f"mine/{name}", "caption": t} for n, (name, t) in pairs]
    assert scored(COCO, rows).values["bleu4"] == pytest.approx(100)
    with pytest.raises(UserError, match="2 extra"):
        scored(COCO, [row | {"file_name": f"{row['image_id']}.png"} for row in rows])


@pytest.mark.parametrize("references", [{"annotations": COCO["annotations"]}, None])
def test_a_coco_file_is_matched_by_its_number_in_any_folder(scored, references):
    named = {f"COCO_val2014_{n:012}.jpg": text for n, text in enumerate(TEXTS.values(), start=1)}
    references = references or {f"val2014/{name}": text for name, text in named.items()}
    candidates = {f"photos/{name}": text for name, text in named.items()}
    assert scored(references, candidates).values["bleu4"] == pytest.approx(100)


@pytest.mark.parametrize("more", [{"file_name": ["2.jpg", "1.jpg"]}, {"filepath": ["val", "val"]}])
def test_an_id_decides_where_the_references_have_only_ids(scored, more):
    columns = {"image_id": [1, 2], "caption": [*TEXTS.values()], **more}
    found = scored({"annotations": COCO["annotations"]}, columns)
    assert found.values["bleu4"] == pytest.approx(100)


def test_rejected_references_do_not_count(scored):
    spam = [{"image_id": n, "caption": "no idea", "is_rejected": True} for n in (1, 3)]
    candidates = {"1": "no idea", "2": TEXTS["b.jpg"], "3": "no idea"}
    found = scored({"annotations": COCO["annotations"] + spam}, candidates)
    assert (found.protocol["photos"], found.protocol["references"]) == (2, 2)
    assert found.values["rouge_l"] == pytest.approx(50)


def test_accents_compare_in_either_form(scored):
    references = {f"é{name}": text for name, text in TEXTS.items()}
    apart = json.loads(normalize("NFD", json.dumps(references, ensure_ascii=False)))
    assert scored(references, apart).values["bleu4"] == pytest.approx(100)


def test_the_encoding_is_that_of_the_users_file_alone(tmp_path):
    table = "image,caption\n" + "".join(f"{name},{text}\n" for name, text in TEXTS.items())
    (tmp_path / "r.csv").write_text(table, "cp1252")
    lines = (json.dumps({"image": n, "caption": t}, ensure_ascii=False) for n, t in TEXTS.items())
    ours = write(tmp_path / "predictions.jsonl", "\n".join(lines))
    found = score_files(tmp_path / "r.csv", ours, "space", encoding="cp1252", meteor=False)
    assert found.values["bleu4"] == pytest.approx(100)
    theirs = tmp_path / "theirs.jsonl"
    theirs.write_text(ours.read_text("utf-8").replace('"image"', '"file_name"'), "cp1252")
    found = score_files(tmp_path / "r.csv", theirs, "space", encoding="cp1252", meteor=False)
    assert found.values["bleu4"] == pytest.approx(100)


def test_one_file_may_hold_both_sides(cli, tmp_path):
    file = write(tmp_path / "a.csv", "image,caption,prediction\na,a dog,a cat\nb,the sun,the sea")
    fields = ["--reference-field", "caption=caption", "--candidate-field", "caption=prediction"]
    printed = cli("score", file, file, *fields, "--tokenizer", "space", "--no-meteor", "--json")[1]
    assert json.loads(printed)["bleu1"] == pytest.approx(50)


def test_markers_copies_and_chance_pairings_get_a_warning(scored, capsys):
    words = "ant bee cat dog eel fox gnu hen ibis jay kiwi lark"
    references = {word: f"a photo of one {word}" for word in words.split()}
    shifted = dict(zip(references, [*words.split()[1:], "ant"], strict=True))
    cases = {
        "hold <start> and <end>": {name: f"<start> a {name} <end>" for name in references},
        "one of their own references": references,
        "no better than other photos": {name: f"a {other}" for name, other in shifted.items()},
    }
    for message, candidates in cases.items():
        scored(references, candidates)
        notes = capsys.readouterr().err
        assert [each for each in cases if each in notes] == [message]


def test_the_vist_challenges_file_is_scored_by_album(scored):
    annotations = [
        [
            {
                "album_id": n,
                "story_id": n,
                "photo_flickr_id": name,
                "worker_arranged_photo_order": 0,
                "text": text,
            }
        ]
        for n, (name, text) in enumerate(TEXTS.items(), start=70)
    ]
    told = [{"album_id": a["album_id"], "story_text_normalized": a["text"]} for (a,) in annotations]
    found = scored(
        {"annotations": annotations}, {"team": "x", "output_stories": told}, stories=True
    )
    assert found.values["album_bleu4"] == pytest.approx(100)
    files = {"annotations": annotations}, {"output_stories": told}
    assert scored(*files).values == found.values
    with pytest.raises(UserError, match="are for captions"):
        scored(*files, scores=["cider"])


def test_stories_are_scored_as_they_are_unless_a_tokenizer_is_named(no_java):
    references, told = {"a": ["[male] ran ."], "b": ["we sat ."]}, {"a": "male ran", "b": "we sat"}
    as_is, cut = (score_stories(references, told, None, name) for name in ("auto", "english"))
    assert as_is.reference_tokens[0] == ["[male] ran ."] and cut.reference_tokens[0] == ["male ran"]
    assert as_is.protocol["tokenizer"].startswith("vist")


@pytest.mark.slow
def test_meteor_runs_from_any_folder_and_vists_has_its_own_weights(
    needs_java, tmp_path, monkeypatch
):
    folder = shutil.copytree(coco_meteor.__file__.removesuffix("meteor.py"), tmp_path / "我的 库")
    monkeypatch.setattr(coco_meteor, "__file__", str(folder / "meteor.py"))
    pair = {"a": ["the dogs ran to the park"]}, {"a": ["a dog ran"]}
    assert 0 < java.meteor_scores(*pair)[0] < java.meteor_scores(*pair, as_for_vist=True)[0]
