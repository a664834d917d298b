"""Prompts in other languages, through a stand-in for the multilingual encoder."""

import pytest
import torch

import tuwen
from tuwen import UserError
from tuwen.painting import prompt_map
from tuwen.painting.prompt_map import PromptMap, is_foreign
from tuwen.painting.storage import store_painter
from tuwen.storage.model_folder import write_model

MEANINGS = ["red 红", "blue 蓝", "green 绿", "bird 鸟", "car 车"]
CAPTIONS = ["a red bird", "a blue bird", "a green bird"] * 40


@pytest.fixture
def loads(monkeypatch):
    """The names of the encoders that were loaded."""
    names = []

    class Encoder:
        def __init__(self, name, max_words):
            names.append(name)
            self.max_words = max_words

        def words(self, text):
            return [(letter, True) for letter in text]

        def encode(self, texts):
            found = [[any(w in text for w in each.split()) for each in MEANINGS] for text in texts]
            return torch.tensor(found).float()

    monkeypatch.setattr(prompt_map, "PretrainedTextEncoder", Encoder)
    return names


@pytest.fixture
def painter(loads, tmp_path):
    birds = tuwen.load("birds", "cpu")
    birds.prompt_map = PromptMap.fitted("stand-in", CAPTIONS, birds.sentences(CAPTIONS))
    write_model(tmp_path, *store_painter(birds))
    loads.clear()
    return tuwen.load(tmp_path, "cpu")


def test_a_translation_gets_the_vector_of_its_english(painter):
    mapped = torch.cat([painter.prompt_map.sentence(f"一只{colour}鸟") for colour in "红蓝绿"])
    assert torch.cdist(mapped, painter.sentences(CAPTIONS[:3])).argmin(1).tolist() == [0, 1, 2]
    red, blue = (painter.draw(prompt)[0] for prompt in ("一只红鸟", "一只蓝鸟"))
    assert red.info["prompt"] == "一只红鸟" and red.tobytes() != blue.tobytes()


def test_english_draws_as_before_and_loads_no_encoder(painter, loads):
    (drawn,) = painter.draw("a red zzyzx bird")
    with pytest.raises(UserError, match="knows no word"):
        painter.draw("railway station")
    painter.prompt_map = None
    assert drawn.tobytes() == painter.draw("a red zzyzx bird")[0].tobytes() and loads == []


def test_a_prompt_about_something_else_is_refused(painter):
    with pytest.raises(UserError, match="unlike any of the model's training captions"):
        painter.draw("一辆红车")


def test_a_word_that_two_languages_share_does_not_make_a_prompt_english():
    assert is_foreign([("ein", False), ("vogel", False), ("in", True), ("rot", False)])
    assert is_foreign([("a", True), ("红色", False), ("bird", True)])
    assert not is_foreign([("a", True), ("café", False), ("bird", True)])
    assert not is_foreign([("red", True), ("tanager", False)])
