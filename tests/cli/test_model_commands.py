import json
import shutil
import sys

import pytest
from helpers import PROJECT, make_photos, read_json, read_predictions, run_python, write

import tuwen
from tuwen import UserError
from tuwen.captioning.storage import store_captioner
from tuwen.data import photo_files
from tuwen.storage.migrations import LOADERS
from tuwen.storage.model_folder import write_model


@pytest.fixture
def model_copy(english_run, tmp_path):
    return shutil.copytree(english_run / "model", tmp_path / "model")


def test_caption_prints_the_evaluations_lines(cli, english_run):
    photos = [line["image"] for line in read_predictions(english_run)]
    status, out, _ = cli("caption", english_run, *photos, "--json", "--batch-size", 7)
    assert (status, out) == (0, (english_run / "predictions.jsonl").read_text("utf-8"))


def test_a_bad_photo_costs_no_other_its_caption(cli, english_run, tmp_path):
    make_photos(tmp_path, ["a.png", "c.png"])
    write(tmp_path / "b.jpg", "")
    status, out, error = cli("caption", english_run / "model", tmp_path, "--n-best", 2)
    assert (status, len(out.splitlines())) == (1, 4) and "b.jpg: it is empty" in error


def test_captions_are_printed_before_later_photos_are_opened(
    cli, english_run, tmp_path, monkeypatch
):
    make_photos(tmp_path, [f"{n}.png" for n in range(5)])
    monkeypatch.setattr(photo_files, "load_photo", lambda *_, **__: print("opened"))
    lines = cli("caption", english_run, tmp_path, "--batch-size", 2)[1].splitlines()
    assert "".join("o" if line == "opened" else "c" for line in lines) == "ooccooccoc"


def test_sampling_follows_its_seed(english_run):
    model, photo = tuwen.load(english_run), read_predictions(english_run)[0]["image"]
    first, again = (
        [model.caption(photo, sample=True, temperature=9, seed=seed) for seed in range(6)]
        for _ in range(2)
    )
    assert first == again and len(set(first)) > 3


def test_the_command_line_steers_captions(cli, english_run, tmp_path):
    (photo,) = make_photos(tmp_path, ["a.png"])
    steering = ["--begin-with", "A red", "--must-include", "blue", "--must-include", "circle"]
    words = cli("caption", english_run, photo, *steering, "--must-exclude", "square")[1].split()
    assert words[1:3] == ["a", "red"] and {"blue", "circle"} <= set(words) and "square" not in words
    settings = [
        "search.must_include=[green]",
        "search.begin_with=a blue",
        "--out",
        tmp_path / "out",
    ]
    assert cli("evaluate", english_run, *settings)[0] == 0
    captions = [line["caption"] for line in read_predictions(tmp_path / "out")]
    assert all(text.startswith("a blue") and "green" in text for text in captions)


def test_explain_draws_each_photo_and_replaces_none(cli, chinese_run, english_run, tmp_path):
    photos = make_photos(tmp_path, ["a.png", "inner/a.png"])
    before = photos[0].read_bytes()
    assert cli("caption", chinese_run, *photos, "--explain", tmp_path)[0] == 0
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["a-2.png", "a-3.png", "a.png"]
    assert photos[0].read_bytes() == before
    assert "no attention" in cli("caption", english_run, photos[0], "--explain", tmp_path)[2]


def test_score_and_evaluate_repeat_the_runs_scores(cli, english_run):
    files = english_run / "references.json", english_run / "predictions.jsonl"
    scored = json.loads(cli("score", *files, "--tokenizer", "space", "--no-meteor", "--json")[1])
    evaluated = json.loads(cli("evaluate", english_run, "--json")[1])
    for found in (scored, evaluated):
        assert found.pop("protocol")["photos"] == 40
        assert found == read_json(english_run / "metrics.json")["test"]


def test_evaluate_on_other_data_keeps_text_as_text(cli, model_copy, tmp_path):
    make_photos(tmp_path / "照片", ["a&b.png", "c.png"])
    write(
        tmp_path / "照片/captions.csv",
        "image,caption,split\na&b.png,<script>x</script>,test\nc.png,b,test",
    )
    settings = [
        "data=folder",
        f"data.root={tmp_path / '照片'}",
        "scoring.meteor=false",
        "search.max_length=2",
    ]
    assert cli("evaluate", model_copy, *settings, "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script>x" not in page and "a&amp;b.png" in page
    assert all(len(line["caption"].split()) <= 2 for line in read_predictions(tmp_path / "out"))
    assert "Name the dataset" in cli("evaluate", model_copy)[2]


def test_evaluate_refuses_data_in_another_language(cli, english_run):
    status, out, error = cli("evaluate", english_run, "data.language=zh")
    assert (status, out) == (1, "") and "is en, but the captions of demo are zh" in error


@pytest.mark.slow
def test_a_model_loads_without_lightning_beside_the_users_own_modules(model_copy, tmp_path):
    write(tmp_path / "callbacks.py", "raise SystemExit('the wrong callbacks')")
    make_photos(tmp_path, ["a.png"])
    code = "import sys, tuwen; tuwen.load('model').caption('a.png'); print(*sys.modules)"
    modules = set(run_python("-c", code, cwd=tmp_path).stdout.split())
    assert "torch" in modules and not modules & {"pytorch_lightning", "hydra"}


def test_a_model_holds_no_path(english_run, chinese_run):
    for file in [*(english_run / "model").iterdir(), *(chinese_run / "model").iterdir()]:
        assert file.suffix in (".json", ".md", ".safetensors")
        assert not any(
            str(p).encode() in file.read_bytes() for p in (english_run.parents[1], PROJECT)
        )


def test_a_class_from_outside_needs_permission(model_copy, tmp_path, monkeypatch):
    source = "from tuwen.captioning.networks.deep_nic import DeepNICDecoder\n"
    write(tmp_path / "my_decoder.py", f"{source}class Mine(DeepNICDecoder): pass")
    monkeypatch.syspath_prepend(tmp_path)
    description = read_json(model_copy / "model.json")
    description["decoder"]["class"] = "my_decoder.Mine"
    write(model_copy / "model.json", description)
    with pytest.raises(UserError, match="--allow-custom-code"):
        tuwen.load(model_copy)
    assert "my_decoder" not in sys.modules
    assert type(tuwen.load(model_copy, allow_custom_code=True).decoder).__name__ == "Mine"


@pytest.mark.parametrize(
    ("stored", "command"), [("story", ["story", "a.jpg"]), ("gan", ["draw", "a red circle"])]
)
def test_each_command_can_give_that_permission(stored, command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    make_photos(tmp_path, ["a.jpg"])
    model = shutil.copytree(PROJECT / "tests/fixtures/format_1" / stored / "model", "model")
    description = read_json(tmp_path / "model/model.json")
    module, name = LOADERS[description["kind"]].rsplit(".", 1)
    write(tmp_path / f"my_{stored}.py", f"from {module} import {name} as MINE")
    write(tmp_path / "model/model.json", description | {"loader": f"my_{stored}.MINE"})
    words = [command[0], model, *command[1:]]
    assert "--allow-custom-code" in cli(*words)[2]
    assert cli(*words, "--allow-custom-code")[0] == 0


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", {"format_version": 3}, "Upgrade tuwen"),
        ("model.json", {"format_version": 1}, "damaged"),
        ("vocabulary.json", ["a"], "damaged"),
        ("weights.safetensors", "half", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_explained(model_copy, file, content, message):
    write(model_copy / file, content)
    with pytest.raises(UserError, match=message):
        tuwen.load(model_copy)


def test_a_loaded_model_saves_as_it_was(chinese_run, tmp_path):
    write_model(tmp_path, *store_captioner(tuwen.load(chinese_run)))
    for name in ("model.json", "vocabulary.json", "weights.safetensors"):
        assert (tmp_path / name).read_bytes() == (chinese_run / "model" / name).read_bytes()
