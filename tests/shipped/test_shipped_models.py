"""The models that come with tuwen. The captioners go without their backbone, a download."""

import shutil

import numpy as np
import pytest
import torch
from helpers import PROJECT, compose, read_json
from hydra.utils import instantiate
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import tuwen
from tuwen import UserError
from tuwen.captioning.networks.sentence_memory import Queries, SentenceMemory
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.decoding.search import Search
from tuwen.experiment.wiring import without_wiring
from tuwen.storage.model_folder import SHIPPED_MODELS, find_model
from tuwen.text.chinese import language_of
from tuwen.text.vocabulary import Vocabulary
from tuwen.ui.registry import ModelRegistry
from tuwen.vision.features import Features, FeatureShape
from tuwen.vision.preprocessing import Preprocessing

SHIPPED = {name: SHIPPED_MODELS[name] for name in ("en", "zh", "zh_flickr8k")}


@pytest.mark.parametrize("name", ["en", "zh_flickr8k"])
def test_each_is_small_and_writes_its_language(name):
    folder = find_model(name)
    assert sum(file.stat().st_size for file in folder.iterdir()) < 15e6
    stored = read_json(folder / "model.json")
    vocabulary = Vocabulary(read_json(folder / "vocabulary.json"))
    regions = stored["backbone"]["settings"]["grid_size"] ** 2
    shape = FeatureShape(768, regions, 768)
    decoder = TransformerDecoder(len(vocabulary), shape, **stored["decoder"]["settings"]).eval()
    torch.nn.ModuleDict({"decoder": decoder}).load_state_dict(
        load_file(folder / "weights.safetensors")
    )
    features = Features(torch.randn(1, 768), torch.randn(1, regions, 768))
    [[(numbers, *_)]] = Search(**stored["search"])(decoder, features)
    assert 3 < len(numbers) < 25 and language_of(vocabulary.decode(numbers)) == name[:2]


@pytest.mark.parametrize("name", ["en", "zh_flickr8k"])
def test_each_is_the_recipes_model_and_has_its_card(name):
    stored, recipe = (
        read_json(SHIPPED[name] / "model.json"),
        compose("experiment=best_captioner", "data=flickr8k"),
    )
    settings = {
        key: value
        for key, value in without_wiring(recipe, False).model.items()
        if key != "_target_"
    }
    assert stored["decoder"]["settings"] == settings
    assert stored["backbone"]["settings"]["name"] == recipe.backbone.name
    card = (SHIPPED[name] / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in (f"tuwen caption {name} ", "CIDEr", "Hodosh", "dogs"))


def test_zh_is_small_and_writes_chinese_from_its_memory_of_sentences():
    folder = SHIPPED["zh"]
    assert sum(file.stat().st_size for file in folder.iterdir()) < 15e6
    stored, words = read_json(folder / "model.json"), read_json(folder / "vocabulary.json")
    memory, vocabulary = SentenceMemory(768, **stored["sentence_memory"]), Vocabulary(words)
    decoder = TransformerDecoder(len(vocabulary), memory.shape, **stored["decoder"]["settings"])
    parts = torch.nn.ModuleDict({"decoder": decoder, "memory": memory}).eval()
    parts.load_state_dict(load_file(folder / "weights.safetensors"))

    features = memory(Queries(torch.zeros(20, 768), torch.zeros(20).bool(), memory.keys[:20, None]))
    found = Search(**stored["search"])(decoder, features)
    captions = {tuple(vocabulary.decode(best.words)) for best, *_ in found}
    assert len(captions) > 15 and all(language_of(c) == "zh" and 3 < len(c) < 20 for c in captions)
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("tuwen caption zh ", "CIDEr", "Li et al"))


def test_the_users_own_model_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "zh").mkdir()
    shutil.copytree(PROJECT / "tests/fixtures/format_1/deep_nic/model", tmp_path / "en/model")
    assert find_model("en").resolve() == tmp_path / "en/model"
    assert find_model("zh") == SHIPPED["zh"]
    with pytest.raises(UserError, match="en or zh"):
        find_model("./zh")


def test_the_page_offers_them_when_it_is_given_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ModelRegistry().folders["captioner"] == SHIPPED | {"everyday": find_model("everyday")}


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (4000, 900), (100, 160)])
def test_a_whole_photo_is_prepared_like_a_squashed_training_copy(size, tmp_path):
    photo, (width, height) = Image.new("RGB", size, "white"), size
    ImageDraw.Draw(photo).rectangle([0, 0, width // 8, height], "red")  # which a crop would lose
    ImageDraw.Draw(photo).ellipse([width // 2, 0, width, height // 3], "blue")
    photo.save(tmp_path / "whole.jpg", quality=90)
    photo.resize((224, 224)).save(tmp_path / "copy.jpg", quality=90)
    stored = read_json(SHIPPED["en"] / "model.json")["backbone"]["settings"]
    prepare = Preprocessing(**stored["preprocessing"])
    assert (prepare(tmp_path / "whole.jpg") - prepare(tmp_path / "copy.jpg")).abs().mean() < 0.03


def test_everyday_is_a_small_trained_adapter_of_the_recipes_base():
    folder, recipe = find_model("everyday"), compose("experiment=vlm_lora", "data=coco").model
    assert sum(file.stat().st_size for file in folder.iterdir()) < 10e6
    stored = read_json(folder / "model.json")
    assert (stored["base"]["name"], stored["lora"]) == (recipe.base, recipe.lora)
    assert read_json(folder / "adapter_config.json")["revision"] == stored["base"]["revision"]
    weights = load_file(folder / stored["weights"])
    assert weights and all("lora_" in name and weight.any() for name, weight in weights.items())
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("tuwen caption everyday ", "CC BY", "biases of its base"))


def test_narrator_is_a_small_adapter_that_searches_as_its_experiment_does():
    folder, recipe = find_model("narrator"), compose("experiment=story_lora", "data=vist")
    assert sum(file.stat().st_size for file in folder.iterdir()) < 10e6
    stored = read_json(folder / "model.json")
    assert (stored["base"]["name"], stored["captioner"]) == (recipe.model.base, recipe.captioner)
    assert Search(**stored["search"]) == instantiate(recipe.search)
    weights = load_file(folder / stored["weights"])
    assert weights and all("lora_" in name and weight.any() for name, weight in weights.items())
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("tuwen story narrator ", "METEOR", "Huang et al"))


def test_vist_is_the_papers_pipeline_with_trained_adapters_and_writes_prose():
    folder = find_model("vist")
    assert sum(file.stat().st_size for file in folder.iterdir()) < 10e6
    stored = read_json(folder / "model.json")
    assert (stored["sources"]["visual"], stored["sources"]["concepts"]) == ("graph", "siglip")
    assert stored["prose"] and stored["knowledge"] and read_json(folder / "triples.json")
    weights = load_file(folder / "weights.safetensors")
    of_bart = {name: w for name, w in weights.items() if name.startswith("network.bart.")}
    assert of_bart and all("lora_" in name and w.any() for name, w in of_bart.items())
    words = read_json(folder / "vocabulary.json")["tagger"]
    assert len(words) == len(weights["concept_embeddings"])
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("tuwen story vist ", "Huang", "Visual Genome"))
    assert ModelRegistry().folders["storyteller"]["vist"] == folder


def test_birds_is_small_is_the_recipes_model_and_has_cubs_terms():
    folder, recipe = find_model("birds"), compose("experiment=best_painter", "data=cub")
    assert sum(file.stat().st_size for file in folder.iterdir()) < 10e6
    stored = read_json(folder / "model.json")
    assert stored["projected_through"] == "{name} and {second}".format(**recipe.model.projection)
    own = {key: value for key, value in stored["generator"].items() if key != "sentence_size"}
    assert own == {key: recipe.model[key] for key in own}
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("tuwen draw birds ", "fd_dinov2", "Wah", "non-commercial"))


def test_birds_draws_the_colour_that_is_asked_for_in_varied_pictures():
    def pictures(colour):
        return np.array(tuwen.load("birds", "cpu").draw(f"a {colour} bird", count=8), float)

    drawn = {colour: pictures(colour) for colour in ("red", "yellow", "blue", "black", "white")}
    red, yellow, blue, black, white = (p[:, 24:40, 24:40].mean((0, 1, 2)) for p in drawn.values())
    assert red[0] > 1.5 * red[1] and yellow[1] > 1.5 * yellow[2] and blue[2] > 1.2 * blue[0]
    assert white.min() > 1.5 * black.max()
    assert all(each.std(0).mean() > 15 for each in drawn.values())


def test_birds_needs_no_folder_and_names_a_prompt_that_it_cannot_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("draw", "birds", "a small yellow bird with black wings")
    assert status == 0 and Image.open(out.strip()).size == (64, 64)
    assert "knows no word of 'submarine'" in cli("draw", "birds", "submarine")[2]
    assert list(ModelRegistry().folders["painter"]) == ["birds"]
