"""Any system's pictures: reading their prompts, scoring them by those, and ballots."""

import base64
import io
import json
import re

import pytest
import torch
from helpers import clipped, make_photos, write
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from vlm_families import save_models

from tuwen import UserError
from tuwen.metrics.picture_folders import score_folders
from tuwen.metrics.picture_prompts import read_prompted_pictures

PROMPTS = {"1.png": "a red bird", "2.png": "a blue bird, flying", "3.png": "一只小鸟"}
ROWS = [{"image": name, "prompt": text} for name, text in PROMPTS.items()]


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def read(path, **options):
    return {p.path.name: p.prompt for p in read_prompted_pictures(path, **options)}


def save(path, colour="red", size=(16, 16), **texts):
    metadata = PngInfo()
    for key, text in texts.items():
        metadata.add_itxt(key, str(text))
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", size, colour).save(path, pnginfo=metadata)


@pytest.fixture
def folder(tmp_path):
    return make_photos(tmp_path / "out", [*PROMPTS])[0].parent


@pytest.mark.parametrize(
    "files",
    [
        {"prompts.jsonl": lines(ROWS)},
        {"prompts.jsonl": lines(r | {"image": f"pictures/{r['image']}", "seed": 0} for r in ROWS)},
        {"prompts.jsonl": lines(r | {"image": f"C:\\gone\\{r['image']}"} for r in ROWS)},
        {"metadata.jsonl": lines({"file_name": n, "text": t} for n, t in PROMPTS.items())},
        {"Prompts.CSV": "My run\n\nFile;Prompt\n" + "\n".join(map(";".join, PROMPTS.items()))},
        {"any name.json": PROMPTS},
        {"captions.json": [{"image_id": int(n[0]), "caption": t} for n, t in PROMPTS.items()]},
        {name.replace("png", "txt"): text for name, text in PROMPTS.items()} | {"args.json": {}},
        {"prompts.txt": "\r\n".join(PROMPTS.values()), "config.json": {}},
    ],
)
def test_each_layout_gives_the_same_prompts(folder, files):
    for name, content in files.items():
        write(folder / name, content)
    assert read(folder) == PROMPTS


def test_prompts_come_from_the_metadata_and_every_other_picture_is_named(tmp_path, capsys):
    save(tmp_path / "ours.png", prompt="a bird", seed=3, cut="bird")
    save(tmp_path / "web_ui.png", parameters="a cat,\nasleep\nNegative prompt: a dog\nSteps: 20")
    save(tmp_path / "comfy.png", prompt='{"3": {"inputs": {}}}')
    save(tmp_path / "between.png", prompt="a bird", seed=0, towards="a cat")
    save(tmp_path / "sheet.png")
    found = [(each.prompt, each.facts) for each in read_prompted_pictures(tmp_path)]
    assert found == [("a bird", {"seed": 3, "cut": "bird"}), ("a cat, asleep", {})]
    assert re.search(
        r"(?s)sheet\.png.*1 pictures have no prompt.*comfy\.png.*interpolations.*between\.png",
        capsys.readouterr().err,
    )


def test_a_renamed_folder_never_gives_the_pictures_now_at_its_old_place(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    other = make_photos(folder.parent / "pictures", [*PROMPTS])
    for prefix in ("pictures", other[0].parent):
        listed = lines(row | {"image": f"{prefix}/{row['image']}"} for row in ROWS)
        write(folder / "prompts.jsonl", listed)
        assert {each.path.parent for each in read_prompted_pictures(folder)} == {folder}
    elsewhere = write(folder.parent / "lists/a.jsonl", listed)
    assert {each.path for each in read_prompted_pictures(elsewhere)} == {*other}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no prompts"),
        (
            {"prompts.jsonl": lines([*ROWS, {"image": "9.png", "prompt": "a"}])},
            "not in .*\n  9.png",
        ),
        ({"prompts.jsonl": lines([*ROWS, {"image": "1.png", "prompt": "a"}])}, "line 4: .* second"),
        ({"prompts.jsonl": lines([ROWS[0] | {"prompt": " "}])}, "line 1: .* empty prompt"),
        ({"prompts.jsonl": lines([ROWS[0] | {"caption": "a"}])}, "both prompt and caption"),
        ({"prompts.jsonl": lines(ROWS), "captions.csv": ""}, "Several files"),
        ({"prompts.jsonl": lines(ROWS), "2.png": "<html>"}, "broken:\n.*2.png"),
        ({"prompts.txt": "a bird\na cat"}, "its 2 prompts need as many pictures"),
    ],
)
def test_what_cannot_be_placed_is_refused(folder, files, message):
    for name, content in files.items():
        write(folder / name, content)
    with pytest.raises(UserError, match=message):
        read(folder)


def test_a_named_field_is_the_prompt(folder, capsys):
    write(folder / "prompts.jsonl", lines(row | {"caption": "other"} for row in ROWS[:2] * 2))
    assert read(folder, fields={"caption": "caption"}) == {"1.png": "other", "2.png": "other"}
    assert re.search("(?s)2 rows repeat.*1 pictures have no prompt", capsys.readouterr().err)


@pytest.mark.slow
def test_the_scores_by_prompt_are_their_formulas_on_the_models_own_cosines(cli, tmp_path):
    colours = ["red", "green", "blue", "white"]
    models = save_models(tmp_path / "models", ["a", "bird", *colours])
    for seed, colour in enumerate(colours):
        save(
            tmp_path / f"fake/{colour}.png", colour, (32, 32), prompt=f"a {colour} bird", seed=seed
        )
    pictures = [Image.open(tmp_path / f"fake/{colour}.png") for colour in colours]

    @torch.no_grad()
    def cosines(kind, **padding):
        _, network, processor, words = models[kind]
        texts = words([f"a {colour} bird" for colour in colours], return_tensors="pt", **padding)
        found = network.eval()(texts["input_ids"], **processor(pictures, return_tensors="pt"))
        return found.image_embeds @ found.text_embeds.T

    named = ["--clip-model", models["siglip"][0], "--r-precision-model", models["siglip"][0]]
    options = ["--scores", "R-precision,CLIPScore", *named, "--json"]
    alone = json.loads(cli("score", "--images", tmp_path / "fake", *options)[1])
    siglip = cosines("siglip", padding="max_length", max_length=16)
    assert alone["clipscore"] == pytest.approx(250 * (siglip.diag().mean().item() + 0.2), abs=1e-3)
    assert alone["r_precision"] == 25 * (siglip.argmax(1) == torch.arange(4)).sum()
    assert alone["baselines"] == {"chance": {"r_precision": 25}}
    clip = score_folders(
        None, tmp_path / "fake", scores=["clipscore"], clip_model=str(models["clip"][0])
    )
    each = [clip.per_photo[str(tmp_path / f"fake/{c}.png")]["clipscore"] for c in colours]
    assert each == pytest.approx((250 * cosines("clip").diag().clamp(min=0)).tolist(), abs=1e-3)

    real = make_photos(tmp_path / "real", ["a.png", "b.png"])[0].parent
    folders = "--images", real, tmp_path / "fake", "--network", "tiny"
    both, plain = (json.loads(cli("score", *folders, *more)[1]) for more in (options, ["--json"]))
    assert (both["fd_tiny"], both["clipscore"]) == (plain["fd_tiny"], alone["clipscore"])


@pytest.fixture
def systems(tmp_path):
    """The red one draws larger pictures, and one prompt more."""
    for n in range(5):
        save(tmp_path / f"secret_a/{n}.png", (255, 0, n), (48, 32), prompt=f"<b>bird {n}", seed=n)
    for n in range(4):
        save(tmp_path / f"secret_b/{n}.png", (0, n, 255))
    write(tmp_path / "secret_b/prompts.txt", "\n".join(f"<B>Bird  {n}" for n in range(4)))
    return tmp_path / "secret_a", tmp_path / "secret_b"


def test_a_ballot_of_pictures_is_blind_and_is_tallied_for_the_right_system(cli, systems, tmp_path):
    status, _, errors = cli(
        "compare", *systems, "--images", "--ballot", "--out", tmp_path / "b.html"
    )
    assert status == 0 and "1 pictures of" in errors and "at 16 px" in errors
    page, answers, sides = (tmp_path / "b.html").read_text("utf-8"), [], []
    assert "secret" not in page and "<b>bird" not in page
    for pair, texts, card in re.findall(
        r'(?s)data-pair="(\w+)" data-texts="(.*?)"(.*?)</section', page
    ):
        files = [io.BytesIO(base64.b64decode(each)) for each in re.findall('base64,(.*?)"', card)]
        shown, number = [*map(Image.open, files)], int(re.search(r"bird (\d)", card)[1])
        assert [(each.size, each.info) for each in shown] == [((16, 16), {})] * 2
        colours = [each.getpixel((0, 0)) for each in shown]
        assert sorted(colours) == [(0, number, 255), (255, 0, number)]
        sides.append(red := colours.index((255, 0, number)))
        choices = {"relevance": texts.split()[red], "quality": texts.split()[1 - red]}
        answers.append({"pair": pair, "texts": texts.split(), "choices": choices})
    assert sorted(sides) == [0, 0, 1, 1]
    file = write(tmp_path / "x.json", {"format_version": 1, "judge": "x", "answers": answers})
    sheet = cli("compare", *systems[::-1], "--images", "--tally", file)[1]
    assert "| relevance | 0.0% | 100.0% | 0.0% | 4 |\n| quality | 100.0% | 0.0% |" in sheet
    save(systems[1] / "0.png", "white")
    assert "judges other outputs" in cli("compare", *systems, "--images", "--tally", file)[2]


def test_systems_with_prompts_of_their_own_need_subset(cli, systems, tmp_path):
    write(systems[1] / "prompts.txt", "<b>bird 0\n<b>bird 1\na cat\na dog")
    command = "compare", *systems, "--images", "--ballot", "--out", tmp_path / "b.html"
    assert "share 2 prompts, and 5 are in only one" in cli(*command)[2]
    assert "2 pairs to judge" in cli(*command, "--subset")[2]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_a_judge_sees_both_pictures_side_by_side(cli, page, systems, tmp_path, width):
    cli("compare", *systems, "--images", "--ballot", "--count", 1, "--out", tmp_path / "b.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "b.html").as_uri())
    page.get_by_label("Your name").fill("x")
    page.get_by_role("button", name="Start").click()
    left, right = (each.bounding_box() for each in page.locator("section img").all())
    assert left["y"] == right["y"] and left["width"] == right["width"] > 150
    assert clipped(page, "html") == []
    for number in (0, 5):
        page.get_by_role("radio").nth(number).check()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save answers").click()
    tally = cli("compare", *systems, "--images", "--tally", saved.value.path(), "--json")[1]
    assert json.loads(tally)["quality"] == {"a": 0, "b": 0, "neither": 1}
