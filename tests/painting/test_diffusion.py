"""Tiny random pipelines, held to diffusers' own pictures."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusion_families import save_pipeline, tokenizer
from helpers import read_json, read_predictions, write
from PIL import Image
from safetensors.torch import load_file, save_file

import tuwen
from tuwen import UserError
from tuwen.painting.diffusion.model_index import require_text_to_image
from tuwen.painting.diffusion.painter import DiffusionPainter
from tuwen.painting.diffusion.prompt_limits import find_limits
from tuwen.ui.registry import ModelRegistry

pytestmark = pytest.mark.slow
QUICK = ["--steps", 2, "--precision", "float32"]
DEMO = ["data=demo", "data.photos=40", "scoring.network=tiny", "scoring.r_precision=null"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("pipelines")
    return {name: save_pipeline(name, root / name) for name in ("stable_diffusion", "flux")}


@pytest.fixture
def copy(folders, tmp_path):
    return shutil.copytree(folders["stable_diffusion"], tmp_path / "copy")


def load(folder, **sampling):
    return tuwen.load(folder, "cpu", precision="float32").with_sampling(**sampling)


def edit_index(folder, **changes):
    write(file := folder / "model_index.json", read_json(file) | changes)


@pytest.mark.parametrize("family", ["stable_diffusion", "flux"])
def test_the_pictures_are_diffusers_own_in_any_batch(cli, folders, family, tmp_path):
    from diffusers import DiffusionPipeline

    settings = ["--steps", 3, "--guidance", 2, "--size", "32x16", "--precision", "float32"]
    prompts = ["a red circle", "a blue square"]
    arguments = *prompts, "--count", 2, "--seed", 5, "--json", "--out", tmp_path, "--device", "cpu"
    status, out, errors = cli("draw", folders[family], *arguments, *settings)
    assert (status, errors) == (0, "")
    lines, pipeline = (
        [*map(json.loads, out.splitlines())],
        DiffusionPipeline.from_pretrained(folders[family]),
    )
    assert [(e["prompt"], e["seed"], e["steps"], e["guidance"]) for e in lines] == [
        (prompts[n // 2], 5 + n, 3, 2) for n in range(4)
    ]
    own = {"num_inference_steps": 3, "guidance_scale": 2, "width": 32, "height": 16}
    for line in lines:
        generator = torch.Generator().manual_seed(line["seed"])
        (expected,) = pipeline(line["prompt"], generator=generator, **own).images
        assert np.array_equal(Image.open(line["image"]), expected)
    assert len({Image.open(line["image"]).tobytes() for line in lines}) == 4


def test_the_defaults_are_the_pipelines_own(folders):
    painter, state = load(folders["stable_diffusion"]), torch.get_rng_state()
    (picture,) = painter.draw("a bird", seed=1)
    assert torch.equal(state, torch.get_rng_state())
    (expected,) = painter.pipeline("a bird", generator=torch.Generator().manual_seed(1)).images
    assert np.array_equal(picture, expected)
    assert picture.info == {"prompt": "a bird", "seed": 1, "steps": 50, "guidance": 7.5}
    assert painter.with_sampling(steps=1).image_size == 16 and painter.settings["steps"] == 50


def test_the_web_page_finds_a_pipeline_and_its_threads_get_their_own_pictures(folders, tmp_path):
    registry = ModelRegistry(tmp_path, "cpu", [str(folders["stable_diffusion"])])
    painter = registry.open("painter", "stable_diffusion").with_sampling(steps=4)

    def draw(seed):
        return painter.draw("a bird", seed=seed)[0].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(draw, range(4))] == [*map(draw, range(4))]


def test_the_words_reported_as_cut_are_those_that_change_nothing(folders, capsys):
    painter, read = load(folders["stable_diffusion"], steps=1), "a red bird " * 3
    whole, cut, other = (
        painter.draw(read + end)[0] for end in ("left", "left blue square", "right blue square")
    )
    assert np.array_equal(whole, cut) and not np.array_equal(cut, other)
    assert "cut" not in whole.info and cut.info["cut"] == "blue square"
    assert painter.unread_words(read + "left blue square") == ["blue", "square"]
    assert capsys.readouterr().err.count("no text encoder reads it from 'blue square'") == 2
    assert painter.words("a 斑马") == [("a", True), ("斑马", False)]


def test_a_prompt_that_only_one_text_encoder_cuts_is_marked_apart(folders):
    painter = load(folders["flux"], steps=1, size=16)
    assert [limit.tokens for limit in painter.limits] == [10, 511]
    longer, longest = painter.draw(["a " * 10 + "red bird", "a " * 511 + "red bird"])
    assert (longer.info["partly_cut"], "cut" in longer.info) == ("red bird", False)
    assert (longest.info["partly_cut"], longest.info["cut"]) == (("a " * 501).strip(), "red bird")


def test_an_instruction_before_the_prompt_takes_of_its_room():
    class Instructed:
        components = property(lambda _: {"processor": SimpleNamespace(tokenizer=words)})

        def __call__(self, prompt):
            words([f"there is {prompt}"], truncation=True, max_length=8)

    words, pipeline = tokenizer(100), Instructed()
    (limit,) = find_limits(pipeline, pipeline)
    assert limit.unread("a red bird on the left") == ["the", "left"]
    assert type(words) is type(tokenizer(100))


def test_blanked_pictures_and_cut_prompts_are_reported_and_counted(cli, copy, tmp_path):
    weights = load_file(file := copy / "safety_checker/model.safetensors")
    save_file(weights | {"concept_embeds_weights": -2 * torch.ones(17)}, file, {"format": "pt"})
    _, out, errors = cli("draw", copy, "a bird", "--count", 2, *QUICK, "--json", "--out", tmp_path)
    assert "blanked the picture of seed 1 (2 so far)" in errors and out.count('"blanked"') == 2
    config = read_json(file := copy / "tokenizer/tokenizer_config.json")
    write(file, config | {"model_max_length": 6})
    prompts = cli("data", "prompts", *DEMO)[1].splitlines()
    long = sum(len(prompt.split()) > 4 for prompt in prompts)
    _, out, errors = cli("evaluate", copy, *DEMO, *QUICK, "--json", "--out", tmp_path / "e")
    protocol = json.loads(out)["protocol"]
    assert (protocol["blanked_pictures"], protocol["cut_prompts"]) == (len(prompts), long)
    assert 0 < long < len(prompts) and f"{long} of {len(prompts)} pictures have a prompt" in errors
    assert "pictures are blank" in (tmp_path / "e/report.html").read_text("utf-8")


def test_an_evaluation_draws_each_picture_once_and_joins_a_runs_table(
    cli, folders, gan_run, tmp_path, monkeypatch
):
    seeds, paint, model = [], DiffusionPainter._paint, folders["stable_diffusion"]
    monkeypatch.setattr(
        DiffusionPainter, "_paint", lambda *own: seeds.append(own[2]) or paint(*own)
    )
    for name, guidance in (("a", 0), ("b", 0), ("c", 3)):
        settings = "--like", gan_run, "--size", "64x48", "--guidance", guidance, *QUICK
        status, _, errors = cli("evaluate", model, *settings, "--out", tmp_path / name)
        assert status == 0, errors
    metrics, of_run = (read_json(each / "metrics.json") for each in (tmp_path / "a", gan_run))
    assert seeds == [*range(of_run["protocol"]["test"]["samples"])] * 2
    assert metrics["sampling"] == {"steps": 2, "guidance": 0, "size": "64x48"}
    assert metrics["base_model"] == {
        "name": "stable_diffusion",
        "pipeline": "StableDiffusionPipeline",
        "precision": "float32",
        "scheduler": "EulerAncestralDiscreteScheduler",
    }
    assert metrics["baselines"] == {"test": of_run["baselines"]["test"]}
    line = read_predictions(tmp_path / "b")[3]
    (again,) = load(model, steps=2, guidance=0, size="64x48").draw(line["prompt"], seed=3)
    assert np.array_equal(Image.open(line["image"]), again) and line["seed"] == 3
    header, *rows = cli("table", gan_run, tmp_path, "--format", "csv")[1].splitlines()
    assert "sampling.guidance" in header and len(rows) == 3


def test_pickles_and_custom_code_need_permission(copy, folders, tmp_path):
    weights = copy / "unet/diffusion_pytorch_model.safetensors"
    torch.save(load_file(weights), weights.with_suffix(".bin"))
    weights.unlink()
    with pytest.raises(UserError, match=r"only as pickles, such as unet/.*--allow-custom-code"):
        tuwen.load(copy)
    write(
        copy / "mine.py",
        f"from diffusers import StableDiffusionPipeline\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        "class Mine(StableDiffusionPipeline): pass",
    )
    for changes in ({"unet": ["mine", "Net"]}, {"_class_name": ["mine", "Mine"]}):
        shutil.copy(folders["stable_diffusion"] / "model_index.json", copy)
        edit_index(copy, **changes)
        with pytest.raises(UserError, match="brings code of its own"):
            tuwen.load(copy)
    assert not (tmp_path / "ran").exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("diffusers.utils.dynamic_modules_utils.HF_MODULES_CACHE", str(tmp_path))
        allowed = tuwen.load(copy, "cpu", True, "float32").with_sampling(steps=1)
    assert allowed.about["pipeline"] == "Mine"
    assert (
        allowed.draw("a")[0].tobytes()
        == load(folders["stable_diffusion"], steps=1).draw("a")[0].tobytes()
    )


def test_half_precision_takes_its_variant_and_an_overflow_is_no_picture(tmp_path):
    folder = save_pipeline("flux", tmp_path, variant="fp16")
    painter = tuwen.load(folder, "cpu", precision="float16").with_sampling(steps=1, size=16)
    assert painter.about["variant"] == "fp16" and painter.pipeline.dtype == torch.float16
    painter.pipeline.vae.decoder.conv_out.bias.data.fill_(torch.nan)
    with pytest.raises(UserError, match="overflows in float16"), np.errstate(invalid="ignore"):
        painter.draw("a bird")


def test_only_pipelines_that_need_nothing_but_a_prompt_are_painters():
    import diffusers

    def is_painter(name):
        try:
            require_text_to_image("it", getattr(diffusers, f"{name}Pipeline"))
        except UserError:
            return False
        return True

    painters = "StableDiffusionXL StableDiffusion3 Flux2 PixArtSigma Sana QwenImage ZImage Kolors"
    others = "DDPM StableDiffusionImg2Img StableDiffusionUpscale StableDiffusionControlNet Wan"
    others += " FluxFill AudioLDM2 AnimateDiff KandinskyV22 KandinskyV22Prior ShapE"
    assert [*filter(is_painter, f"{painters} {others}".split())] == painters.split()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "--size", 20], "divisible by 8"),
        (["a", " "], "cannot be empty"),
        (["a", "--truncation", 1], "Truncation is for a GAN"),
        (["a", "a", "--interpolate", 3], "Interpolation is for a GAN"),
        (["a", "--precision", "4bit"], "Choose from: float32"),
    ],
)
def test_a_mistake_draws_nothing(cli, folders, tmp_path, arguments, message):
    status, out, errors = cli(
        "draw", folders["stable_diffusion"], *arguments, "--out", tmp_path / "o"
    )
    assert (status, out) == (1, "") and message in errors and not (tmp_path / "o").exists()


def test_a_rounded_size_is_reported(folders, capsys):
    assert load(folders["flux"], steps=1, size=18).draw("a")[0].size == (16, 16)
    assert "draws 16x16, not 18x18" in capsys.readouterr().err


def test_what_is_missing_is_named(cli, copy, monkeypatch):
    assert "see `tuwen draw`" in cli("caption", copy, copy)[2]
    shutil.rmtree(copy / "vae")
    assert "lacks its vae" in cli("draw", copy, "a")[2]
    edit_index(copy, _class_name="TomorrowPipeline")
    assert "pip install -U diffusers" in cli("draw", copy, "a")[2]
    monkeypatch.setitem(sys.modules, "diffusers", None)
    assert "'.[diffusers]'" in cli("draw", copy, "a")[2]
