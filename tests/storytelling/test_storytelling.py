import json
import shutil

import pytest
import torch
from helpers import make_photos, read_json, read_predictions, run_training, write
from PIL import Image
from safetensors.torch import load_file
from test_story_network import TOKENS, sizes

import tuwen
from tuwen import UserError
from tuwen.data.shapes import SHAPES

STORY = ["experiment=visual_story", "scoring.tokenizer=space"]


def test_the_demo_learns_and_does_worse_with_anothers_concepts(cli, story_run):
    metrics = read_json(story_run / "metrics.json")
    own, swapped = (
        json.loads(cli("evaluate", story_run, "--json", *more)[1])
        for more in ([], ["--swap-concepts"])
    )
    assert own.pop("protocol") == metrics["protocol"]["test"] and own == metrics["test"]
    assert own["cider"] > 600 > swapped["cider"] and "another" in swapped["protocol"]["concepts"]
    assert {"album_cider", "distinct4", "ttr", "repetition"} <= own.keys()
    page = (story_run / "report.html").read_text("utf-8")
    assert all(
        part in page for part in ("Concepts:", "Expansions:", "<i>above</i>", "the references")
    )


def test_the_model_tells_the_evaluations_story_from_pixels(cli, story_run, tmp_path, empty_cache):
    model, line = (
        shutil.copytree(story_run / "model", tmp_path / "moved"),
        read_predictions(story_run)[0],
    )
    told = json.loads(cli("story", model, *line["images"], "--json")[1])
    assert told | {"id": line["id"]} == line
    assert tuwen.load(model).tell([Image.open(path) for path in line["images"]]) == line["story"]
    assert not empty_cache.exists()
    assert not any(
        str(story_run.parents[1]).encode() in file.read_bytes() for file in model.iterdir()
    )


def test_one_to_ten_photos_even_with_nothing_in_them(cli, story_run, english_run, tmp_path):
    teller, blank = tuwen.load(story_run), Image.new("RGB", (30, 30), "white")
    assert [len(teller.story([blank] * n).sentences) for n in (1, 10)] == [1, 10]
    photos = make_photos(tmp_path, [f"{n}.png" for n in range(1, 12)])
    assert "1 to 10 photos, not 11" in cli("story", story_run, tmp_path)[2]
    photos.pop().unlink()
    assert json.loads(cli("story", story_run, tmp_path, "--json")[1])["images"] == list(
        map(str, photos)
    )
    assert "tuwen story" in cli("caption", story_run, photos[0])[2]
    assert "tuwen caption" in cli("story", english_run, photos[0])[2]


@pytest.mark.slow
def test_message_passing_learns_generated_relations_and_is_stored(tmp_path):
    settings = ["relations.source=message_passing", "relations.max_epochs=12", "visual=graph"]
    report = run_training(tmp_path / "run", *STORY, *settings)["relations"]
    recall, baseline = report["test"], report["frequency_baseline"]["test"]
    assert baseline["sgcls_recall@20"] <= baseline["predcls_recall@20"] < 70  # it sees no layout
    assert report["recall_ceiling"]["test"] == 100
    assert recall["predcls_recall@20"] > 90 and recall["sgcls_recall@20"] > 50
    line = next(line for line in read_predictions(tmp_path / "run") if len(line["images"]) == 3)
    story = tuwen.load(tmp_path / "run").story(line["images"])
    assert story.text == line["story"] and any(scene.relations for scene in story.scenes)


@pytest.mark.slow
def test_concepts_from_descriptions_are_named_in_the_protocol(cli, tmp_path):
    settings = ["concepts.source=descriptions", "visual=none", "trainer.max_epochs=1"]
    metrics = run_training(run := tmp_path / "run", *STORY, *settings, "knowledge.enabled=false")
    assert metrics["protocol"]["test"]["concepts"] == "descriptions"
    line = read_predictions(run)[0]
    assert all(set(concepts) & set(SHAPES) for concepts in line["concepts"])
    assert json.loads(cli("evaluate", run, "--json")[1])["bleu1"] == metrics["test"]["bleu1"]
    assert (
        "descriptions. Give the concepts with --concepts" in cli("story", run, *line["images"])[2]
    )
    given = write(tmp_path / "given.json", dict(zip(line["images"], line["concepts"], strict=True)))
    told = json.loads(cli("story", run, *line["images"], "--concepts", given, "--json")[1])
    assert told["story"] == line["story"]


def own_stories(folder):
    names = [f"{n}.png" for n in range(12)]
    photos = make_photos(folder, names)
    splits = ["train", "train", "val", "val", "test", "test"]
    rows = [
        f"{n // 2},{n % 2},{name},<b>photo {n}</b> .,{splits[n // 2]}\n"
        for n, name in enumerate(names)
    ]
    write(folder / "captions.csv", "story,order,image,caption,split\n" + "".join(rows))
    write(folder / "concepts.json", {name: ["dog", "<i>"] for name in names})
    write(folder / "triples.csv", "subject,predicate,object\ndog,on,grass\n")
    files = ["concepts.source=file", f"knowledge.file={folder / 'triples.csv'}"]
    return photos, [*STORY, "data=folder", f"data.root={folder}", "preset=demo", *files]


@pytest.mark.slow
def test_graphs_concepts_and_triples_from_files(cli, tmp_path):
    photos, settings = own_stories(tmp_path)
    things = [{"label": "dog", "box": [0, 0, 0.5, 1]}, {"label": "ball", "box": [0.5, 0, 1, 1]}]
    graphs = write(
        tmp_path / "g.json",
        {p.name: {"objects": things, "relations": [[0, "chases", 1]]} for p in photos},
    )
    run = tmp_path / "run"
    metrics = run_training(
        run,
        *settings,
        "relations.source=file",
        f"relations.file={graphs}",
        "trainer.precision=bf16-mixed",
    )
    assert [metrics["protocol"]["test"][part] for part in ("relations", "concepts")] == ["file"] * 2
    assert read_predictions(run)[0]["concepts"] == [["dog", "<i>", "grass"]] * 2
    page = (run / "report.html").read_text("utf-8")
    assert "<i>chases</i>" in page and "&lt;b&gt;photo" in page and "dog, &lt;i&gt;" in page
    assert "--concepts FILE" in cli("story", run, photos[0])[2]
    assert (
        cli("story", run, photos[0], "--concepts", tmp_path / "concepts.json", "--graphs", graphs)[
            0
        ]
        == 0
    )
    new = write(tmp_path / "new.json", {"0.png": ["dog", "yak"]})
    assert (
        "never saw yak," in cli("story", run, photos[0], "--concepts", new, "--graphs", graphs)[2]
    )
    assert json.loads(cli("evaluate", run, "--json")[1])["bleu1"] == metrics["test"]["bleu1"]


@pytest.mark.parametrize("visual", ["none", "global"])
@pytest.mark.slow
def test_a_pretrained_bart_stores_only_what_was_trained(tmp_path, monkeypatch, visual):
    from transformers import BartConfig, BartForConditionalGeneration, PreTrainedTokenizerFast

    def publish():
        config = BartConfig(vocab_size=TOKENS.tokenizer.get_vocab_size(), **sizes(8, 1, 2, 8))
        BartForConditionalGeneration(config).save_pretrained("little-bart")

    monkeypatch.chdir(tmp_path)
    publish()
    PreTrainedTokenizerFast(tokenizer_object=TOKENS.tokenizer).save_pretrained("little-bart")
    photos, settings = own_stories(tmp_path / "data")
    for photo in photos if visual == "none" else []:
        photo.unlink()
    bart = [
        "model.bart=little-bart",
        "model.freeze=[embeddings,feedforward]",
        "model.concept_embedding=bart",
    ]
    run_training(tmp_path / "run", *settings, *bart, f"visual={visual}", "knowledge.enabled=false")
    assert read_predictions(tmp_path / "run")[0]["concepts"] == [["dog", "<i>"]] * 2
    checkpoint = torch.load(tmp_path / "run/checkpoints/best.ckpt", weights_only=True)["state_dict"]
    for stored in (load_file(tmp_path / "run/model/weights.safetensors"), checkpoint):
        assert any("q_proj" in name for name in stored)
        assert not any(part in name for name in stored for part in ("fc1", "shared", "lm_head"))
    publish()
    with pytest.raises(UserError, match="no longer those"):
        tuwen.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["knowledge.more_than=9999"], "would add nothing"),
        (["visual=none", "concepts.source=none"], "read nothing"),
        (["backbone.finetune=true"], "finetune=false"),
        (["visual_genome=nowhere"], "relationships.json.zip"),
        (["data=coco"], "has no stories"),
        (["detector.max_regions=500"], "1024 positions"),
    ],
)
def test_wrong_settings_leave_no_folder(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", *STORY, *settings)
    assert not (tmp_path / "run").exists()


def test_a_test_photo_without_concepts_is_named_before_training(tmp_path):
    photos, settings = own_stories(tmp_path)
    write(tmp_path / "concepts.json", {photo.name: ["dog"] for photo in photos[:-1]})
    with pytest.raises(UserError, match=r"(?s)lacks 1 photos.*11\.png"):
        run_training(tmp_path / "run", *settings)
    assert not (tmp_path / "run").exists()
