"""CLIPScore, CHAIR, each photo's scores, and breakdowns."""

import csv
import json
import shutil
from itertools import chain
from types import SimpleNamespace

import pytest
import torch
from helpers import make_photos, read_json, read_predictions, run_training, write
from PIL import Image
from vlm_families import save_models

from tuwen import UserError
from tuwen.captioning import checking
from tuwen.data.records import Record
from tuwen.metrics import grounding
from tuwen.metrics.chair import named_objects
from tuwen.metrics.clip_score import clip_scores, ref_clip_scores
from tuwen.metrics.grounding import Grounding, nearest_to_own, share_beaten
from tuwen.metrics.samples import Sample, StoryDetails
from tuwen.metrics.score_files import score_files
from tuwen.painting.evaluation import PictureScorer

NAMES = [f"COCO_val2014_{n:012}.jpg" for n in (1, 2, 3)]
REFERENCES = [["a red circle", "a circle"], ["a blue square"], ["a green triangle", "a star"]]
CANDIDATES = ["a red square", "a blue square and a circle", "a yellow circle"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    words = [word for line in (*CANDIDATES, *chain(*REFERENCES)) for word in line.split()]
    return save_models(tmp_path_factory.mktemp("models"), words)


@pytest.fixture
def files(tmp_path):
    make_photos(tmp_path / "photos/val2014", NAMES)
    rows = [
        f"{name},{text},{place}"
        for name, texts, place in zip(NAMES, REFERENCES, ["in", "out", "in"], strict=True)
        for text in texts
    ]
    results = [{"image_id": n, "caption": text} for n, text in enumerate(CANDIDATES, start=1)]
    table = write(tmp_path / "r.csv", "\n".join(["image,caption,Place", *rows]))
    return table, write(tmp_path / "c.json", results)


def instances(folder, *objects):
    known = sorted({name for own in objects for name in own})
    return write(
        folder / "instances.json",
        {
            "images": [{"id": n, "file_name": NAMES[n - 1]} for n in range(1, len(objects) + 1)],
            "categories": [{"id": n, "name": name} for n, name in enumerate(known)],
            "annotations": [
                {"image_id": n, "category_id": known.index(name)}
                for n, own in enumerate(objects, start=1)
                for name in own
            ],
        },
    )


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_clipscore_is_the_formula_on_the_models_own_cosines(models, files, tmp_path, kind):
    folder, network, processor, text = models[kind]
    options = {"scores": ["CLIPScore", "refclipscore"], "photos": tmp_path / "photos"}
    found = score_files(*files, clip_model=str(folder), **options)
    padding = {"padding": "max_length", "max_length": 16} if kind == "siglip" else {"padding": True}
    for name, candidate, references in zip(NAMES, CANDIDATES, REFERENCES, strict=True):
        texts = [f"A photo depicts {each}" for each in (candidate, *references)]
        texts = [each.lower() for each in texts] if kind == "siglip" else texts
        photo = processor(Image.open(tmp_path / "photos/val2014" / name), return_tensors="pt")
        with torch.no_grad():
            out = network.eval()(text(texts, return_tensors="pt", **padding).input_ids, **photo)
        own, *others = out.text_embeds
        cosine = float(own @ out.image_embeds[0])
        fit = 2.5 * (cosine + 0.2 if kind == "siglip" else max(cosine, 0))
        near, plain = max(float(own @ other) for other in others), max(fit, 0)
        expected = {"clipscore": 100 * fit, "refclipscore": 200 * plain * near / (plain + near)}
        assert found.per_photo[name] == pytest.approx(expected, abs=1e-2)
    assert found.values.keys() == {"clipscore", "refclipscore"}
    assert found.protocol["clip_model"] == kind


def test_only_clips_negative_cosines_are_clamped():
    cosines = torch.tensor([-0.1, -0.05, 0.3])
    assert clip_scores(cosines, False).tolist() == pytest.approx([0, 0, 0.75])
    assert clip_scores(cosines, True).tolist() == pytest.approx([0.25, 0.375, 1.25])
    both = ref_clip_scores(torch.tensor([0.0, 0.5]), torch.tensor([0.0, 1.0]))
    assert both.tolist() == pytest.approx([0, 2 / 3])


def test_clipscore_alone_needs_no_references(cli, models, files, tmp_path):
    options = ["--clip-model", models["siglip"][0], "--photos", tmp_path / "photos", "--json"]
    alone = json.loads(cli("score", files[1], "--scores", "clipscore", *options)[1])
    both = cli("score", *files, "--scores", "clipscore,cider", "--tokenizer", "space", *options)[1]
    assert json.loads(both).keys() == {"clipscore", "cider", "protocol"}
    assert alone["clipscore"] == json.loads(both)["clipscore"]
    assert "needs no references" in cli("score", files[1], "--scores", "refclipscore")[2]
    assert "--photos" in cli("score", *files, "--scores", "clipscore")[2]


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_a_language_that_the_model_cannot_read_is_refused(models, tmp_path, kind):
    (photo,) = make_photos(tmp_path, ["a.png"])
    file = write(tmp_path / "c.json", {str(photo): "一只狗"})
    with pytest.raises(UserError, match="siglip2"):
        score_files(None, file, scores=["clipscore"], clip_model=str(models[kind][0]))


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("Two women's hot  dogs, on buses", ["person", "hot dog", "bus"]),
        ("a baby elephant by the train tracks", ["elephant"]),
        ("the seat of a toilet; wine glasses", ["toilet", "wine glass"]),
        ("knives, ties and puppies on a seat", ["knife", "tie", "dog", "chair"]),
        ("he cares for a carpet and a hot-dog", []),
    ],
)
def test_objects_are_found_by_their_synonyms_and_plurals(caption, objects):
    assert named_objects(caption) == objects


def test_chair_counts_what_neither_annotations_nor_references_have(tmp_path):
    references = write(
        tmp_path / "r.json", dict(zip(NAMES, ["a man", "a lawn", "a sky"], strict=True))
    )
    told = {"1": "a boy and a dog with a kite and a kite", "2": "a puppy", "3": "clouds"}
    files = references, write(tmp_path / "c.json", told)
    options = {"scores": ["chair"], "by": ["category"]}
    found = score_files(*files, instances=[instances(tmp_path, ["dog"], ["dog"], [])], **options)
    assert found.values == pytest.approx({"chair_s": 100 / 3, "chair_i": 40}, abs=1e-3)
    assert found.per_photo[NAMES[0]]["hallucinated"] == ["kite", "kite"]
    assert found.breakdowns["category"] == {
        "dog": {"photos": 2, "chair_s": 50},
        "(none)": {"photos": 1, "chair_s": 0},
    }
    with pytest.raises(UserError, match="1 photos are not in"):
        score_files(*files, instances=[instances(tmp_path, ["dog"], ["dog"])], **options)
    with pytest.raises(UserError, match=r"80 categories, not \['lawn'\]"):
        score_files(*files, instances=[instances(tmp_path, ["Dog"], ["lawn"], [])], **options)
    with pytest.raises(UserError, match="not a COCO instance file"):
        score_files(*files, instances=[references], **options)


def test_chair_takes_an_id_for_an_id_though_a_file_has_that_name(tmp_path):
    file = instances(tmp_path, ["dog"], ["cat"])
    file.write_text(file.read_text().replace(NAMES[0], "2.jpg").replace(NAMES[1], "1.jpg"))
    references = write(tmp_path / "r.json", {"1": "one", "2": "two"})
    told = write(tmp_path / "c.json", {"1": "a dog", "2": "a cat"})
    assert score_files(references, told, scores=["chair"], instances=[file]).values["chair_s"] == 0


def test_each_photos_scores_and_a_columns_groups(cli, files, tmp_path):
    options = ["--tokenizer", "space", "--no-meteor", "--by", "place"]
    whole = json.loads(cli("score", *files, *options, "--per-photo", tmp_path / "p", "--json")[1])
    lines = [json.loads(line) for line in (tmp_path / "p").read_text().splitlines()]
    assert [line["image"] for line in lines] == NAMES
    assert [line["bleu1"] for line in lines] == pytest.approx([200 / 3, 50, 100 / 3], abs=1e-3)
    assert sum(line["cider"] for line in lines) / 3 == pytest.approx(whole["cider"], abs=1e-3)
    inside, mean = whole["breakdowns"]["place"]["in"], (lines[0]["cider"] + lines[2]["cider"]) / 2
    assert (inside["photos"], inside["cider"]) == (2, pytest.approx(mean, abs=1e-3))
    assert f"{mean:.2f}" in cli("score", *files, *options)[1]
    assert "exists already" in cli("score", *files, "--per-photo", tmp_path / "p")[2]
    assert "They have: image_id, image, Place" in cli("score", *files, *options[:-1], "room")[2]


def test_a_run_reports_them_too(models, tmp_path):
    names = [f"{n}.png" for n in range(12)]
    make_photos(tmp_path / "data/pictures", names)
    splits = ["train", "val", "test"]
    rows = [
        f"{name},{CANDIDATES[n // 4]},{splits[n % 3]},<{n % 2}>" for n, name in enumerate(names)
    ]
    write(tmp_path / "data/captions.csv", "\n".join(["image,caption,split,kind", *rows]))
    scoring = ["scoring.scores=[clipscore]", f"scoring.clip_model={models['siglip'][0]}"]
    data = ["data=folder", f"data.root={tmp_path / 'data'}", "preset=demo"]
    run_training(run := tmp_path / "run", *data, *scoring, "scoring.by=[kind,typo]")
    metrics, page = read_json(run / "metrics.json"), (run / "report.html").read_text()
    assert metrics["breakdowns"]["test"]["kind"]["<0>"]["photos"] == 2
    assert "no column typo" in metrics["protocol"]["test"]["absent"]["breakdown by typo"]
    assert "CLIPScore" in page and "&lt;0&gt;" in page
    lines = [json.loads(line) for line in (run / "per_photo.jsonl").read_text().splitlines()]
    mean = sum(line["clipscore"] for line in lines) / 4
    assert mean == pytest.approx(metrics["test"]["clipscore"], abs=1e-3)


def test_check_marks_the_captions_that_fit_worst(cli, models, english_run, tmp_path, monkeypatch):
    make_photos(tmp_path, ["a.png", "b.png", "c.png"])
    command = ["caption", english_run, tmp_path, "--check", "--clip-model", models["siglip"][0]]
    fits = [json.loads(line)["fit"] for line in cli(*command, "--json")[1].splitlines()]
    monkeypatch.setitem(checking.DOUBTFUL_BELOW, "en", min(fits) + 1e-4)
    lines = cli(*command, "--out", tmp_path / "out.csv")[1].splitlines()
    assert ["doubtful" in line.split("\t") for line in lines] == [fit == min(fits) for fit in fits]
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    found = [(float(row["fit"]), row["doubtful"]) for row in rows]
    assert found == [(fit, str(fit == min(fits))) for fit in fits]
    assert cli(*command, "--doubtful-below", 1)[1].count("\tdoubtful") == 3


def test_grounding_shares_ties_and_takes_no_copy_for_a_rival():
    cosines = torch.tensor([[0.9, 0.1, 1.0, 0.2], [0.5, 0.5, 0.5, 0.0], [0.1, 0.3, 0.0, 0.0]])
    own, is_foreign = torch.tensor([0, 1, 0]), torch.tensor([False, False, True, True])
    assert nearest_to_own(cosines, own).tolist() == [1, 0.5, 0]
    assert share_beaten(cosines, own, is_foreign).tolist() == [0.5, 0.75, 1]


class ColourReader:
    """A text and a photo match if they have one colour."""

    name, weights_key, colours = "colours", "none", ["red", "green", "blue", "pink", "grey"]

    def require_readable(self, texts):
        pass

    def are_cut(self, texts, what):
        return [text == "pink" for text in texts]

    def cached_texts(self, texts):
        return torch.eye(5)[[self.colours.index(text) for text in texts]]

    def cached_photos(self, paths, keys):
        return self.cached_texts([path.stem for path in paths])


@pytest.fixture
def told(tmp_path, monkeypatch):
    monkeypatch.setattr(grounding, "load_scoring_model", lambda *_: ColourReader())
    for colour in ColourReader.colours:
        Image.new("RGB", (20, 20), colour).save(tmp_path / f"{colour}.png")

    def story(album, photos, sentences, concept_model=None):
        paths = [tmp_path / f"{colour}.png" for colour in photos.split()]
        about = StoryDetails(album, sentences.split(), [photos.split()], concept_model)
        return Sample(photos, sentences, [photos], paths, story=about)

    return story


def test_grounding_stands_beside_people_and_chance(told):
    stories = [
        told("a", "red green blue", "red red pink"),
        told("b", "pink grey", "pink grey"),
        told("c", "red gone", "red red"),
        told("d", "red", "red"),
    ]
    found = Grounding()(stories)
    assert found.values == pytest.approx(
        {
            "grounding": 100 * (1 + 0 + 1 / 3 + 2) / 5,
            "grounding_albums": 100 * (1 + 0.5 + 0.25 + 2) / 5,
            "grounding_human": 100,
            "grounding_albums_human": 100,
            "grounding_chance": 40,
        },
        abs=1e-3,
    )
    assert found.per_photo["pink grey"] == {"grounding": 100, "grounding_albums": 100}
    assert found.protocol["grounding_sequences"] == 2
    assert "grounding_albums" not in Grounding()(stories[:1]).values


def test_grounding_refuses_the_model_that_chose_the_concepts_and_captions(told):
    with pytest.raises(UserError, match="colours chose the concepts"):
        Grounding()([told("a", "red green", "red green", "colours")])
    with pytest.raises(UserError, match="score of stories"):
        Grounding()([Sample("a", "red", [], [])])


@pytest.mark.slow
def test_a_storyteller_is_evaluated_for_grounding(cli, story_run, tmp_path):
    words = {word for line in read_predictions(story_run) for word in line["story"].split()}
    folder = save_models(tmp_path, sorted(words))["siglip"][0]
    settings = ["scoring.scores=[grounding]", f"scoring.clip_model={folder}"]
    assert cli("evaluate", story_run, *settings, "--out", tmp_path / "out")[0] == 0
    metrics = read_json(tmp_path / "out/metrics.json")
    varied = [line for line in read_predictions(story_run) if len(set(line["images"])) > 1]
    assert metrics["protocol"]["test"]["grounding_sequences"] == len(varied) > 30
    assert "Grounding (people)" in (tmp_path / "out/report.html").read_text("utf-8")


def test_grounding_counts_the_sentences_that_are_cut(told):
    protocol = Grounding()([told("a", "red pink", "pink pink")]).protocol
    assert (protocol["grounding_cut_candidates"], protocol["grounding_cut_references"]) == (2, 1)


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_texts_that_are_cut_are_counted_with_their_prompt(models, tmp_path, kind):
    folder, *_, text = models[kind]
    room = 16 - len(text("a photo depicts")["input_ids"])
    fits, long = (" ".join(["red"] * count) for count in (room, room + 1))
    make_photos(tmp_path, ["a.png", "b.png"])
    references = write(tmp_path / "r.json", {"a.png": [long, fits], "b.png": [long]})
    candidates = write(tmp_path / "c.json", {"a.png": fits, "b.png": long})
    options = {"scores": ["refclipscore"], "photos": tmp_path, "clip_model": str(folder)}
    found = score_files(references, candidates, **options)
    assert (found.protocol["clip_cut_candidates"], found.protocol["clip_cut_references"]) == (1, 2)
    assert [name for name, own in found.per_photo.items() if own.get("clip_cut")] == ["b.png"]


def test_grounding_knows_a_renamed_copy_of_the_concepts_model(models, tmp_path):
    copy, photos = shutil.copytree(models["siglip"][0], tmp_path / "copy"), ["a.png", "b.png"]
    about = StoryDetails("a", ["red", "blue"], [["red", "blue"]], str(models["siglip"][0]))
    story = Sample("a", "red blue", ["red blue"], make_photos(tmp_path, photos), story=about)
    with pytest.raises(UserError, match="copy chose the concepts"):
        Grounding(str(copy))([story])
    assert "grounding" in Grounding(str(models["clip"][0]))([story]).values


def test_r_precision_counts_the_prompts_that_are_cut(models, tmp_path):
    texts, photos = ["a red circle", "blue " * 20], make_photos(tmp_path, ["a.png", "b.png"])
    records = [
        Record(photo.name, photo, (text,), "test", f"of {photo}")
        for photo, text in zip(photos, texts, strict=True)
    ]
    painter = SimpleNamespace(
        image_size=16,
        adversary=lambda: None,
        teachers=list,
        sample=lambda texts, seeds: (Image.new("RGB", (16, 16), (n, 0, 0)) for n in seeds),
    )
    judge = PictureScorer(torch.device("cpu"), "tiny", r_precision=str(models["siglip"][0]))
    protocol = judge.evaluator(painter, records, [], {"split": "test"}).run().scores.protocol
    assert protocol["r_precision_cut_texts"] == 1
