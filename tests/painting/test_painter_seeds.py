import json

import numpy as np
import pytest
from helpers import write
from PIL import Image

import tuwen
from tuwen.painting.pipeline import MAX_SEED

PROMPTS = ["a red bird", "a blue bird", "a red bird"]


@pytest.fixture(scope="module")
def painter():
    return tuwen.load("birds", "cpu")


def test_each_picture_of_a_file_has_its_own_seed_which_draws_it_again(cli, painter, tmp_path):
    file = write(tmp_path / "prompts.txt", "\n".join(PROMPTS))
    options = ["--seed", 7, "--count", 2, "--out", tmp_path, "--json", "--device", "cpu"]
    lines = [*map(json.loads, cli("draw", "birds", "--file", file, *options)[1].splitlines())]
    assert [line["seed"] for line in lines] == [7, 8, 9, 10, 11, 12]
    for line in lines:
        with Image.open(line["image"]) as saved:
            (again,) = painter.draw(saved.text["prompt"], seed=int(saved.text["seed"]))
            assert np.array_equal(saved, again)


def test_several_prompts_get_the_noise_that_evaluation_gives_them(painter):
    scored = [next(painter.sample([prompt], [n])) for n, prompt in enumerate(PROMPTS)]
    assert np.array_equal(painter.draw(PROMPTS), scored)


def test_an_interpolation_keeps_its_noise(painter):
    pictures = painter.pictures(PROMPTS[:2], seed=4, count=2, steps=3)
    assert [picture.info["seed"] for picture in pictures] == [4, 5] * 3


def test_the_last_seed_must_be_one_that_can_be_given(painter):
    assert painter.draw(PROMPTS, seed=MAX_SEED - 2)[-1].info["seed"] == MAX_SEED
    with pytest.raises(tuwen.UserError, match="Seeds go up to"):
        painter.draw(PROMPTS, seed=MAX_SEED - 1)


def test_a_picture_names_the_words_that_were_not_read(painter, tmp_path):
    whole = "red bird " * 25
    pictures = painter.draw([whole, f"{whole} blue wings"], out=tmp_path)
    assert [Image.open(p.info["path"]).info.get("cut") for p in pictures] == [None, "blue wings"]
    between = painter.interpolate(whole, f"{whole} blue", steps=2)
    assert between[0].info["towards_cut"] == "blue"


def test_out_is_no_file(painter, tmp_path):
    with pytest.raises(tuwen.UserError, match="a folder for PNG files"):
        painter.draw("a red bird", out=tmp_path / "bird.png")
