"""What is handed to transformers' `generate` has the effect that was asked for."""

import shutil

import pytest
import torch
import transformers
from helpers import make_photos, read_json, write
from vlm_families import save_family

import tuwen
from tuwen import UserError
from tuwen.captioning.vlm.task import VLMTask
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.model_folder import SHIPPED_MODELS


@pytest.fixture
def photo(tmp_path):
    return make_photos(tmp_path, ["a.png"])[0]


def load(folder):
    return tuwen.load(folder, "cpu", precision="float32")


def with_settings(base, folder, **settings):
    shutil.copytree(base, folder)
    file = folder / "generation_config.json"
    write(file, read_json(file) | settings | {"_from_model_config": False})
    return folder


def scripted(model, words):
    """The model then prefers these words in turn, and after them the last for ever."""
    tokens, steps = model.prompter.tokenizer.convert_tokens_to_ids(words.split()), []

    def prefer(layer, inputs, logits):
        steps.append(tokens[min(len(steps), len(tokens) - 1)])
        return logits.index_fill(-1, torch.tensor(steps[-1:]), 30)

    model.network.get_output_embeddings().register_forward_hook(prefer)
    return model


@pytest.mark.parametrize("beams", [1, 2])
def test_a_long_caption_ends_by_default(photo, beams):
    model = scripted(load(tiny_vlm()), "a " * 100 + "</s>")
    ((caption,),) = model.candidates(photo, beam_size=beams)
    assert (caption.words, caption.is_cut) == (["a"] * 100, False)
    shipped = read_json(SHIPPED_MODELS["everyday"] / "model.json")
    assert shipped["search"]["max_length"] == model.search.max_length


@pytest.mark.parametrize("search", [{}, {"beam_size": 2}, {"sample": True}])
def test_a_cut_caption_is_marked_though_the_checkpoint_forces_an_end(photo, search, tmp_path):
    model = scripted(load(with_settings(tiny_vlm(), tmp_path / "m", forced_eos_token_id=1)), "a")
    ((caption,),) = model.candidates(photo, max_length=5, **search)
    assert (caption.text, caption.is_cut) == ("a a a a a", True)


def test_a_caption_is_cut_where_the_models_positions_end(photo, tmp_path):
    model = scripted(load(save_family("florence2", tmp_path / "model")), "a")
    ((caption,),) = model.candidates(photo)
    assert (len(caption.words), caption.is_cut) == (38, True)


def test_a_chat_model_stops_at_the_end_of_its_turn(photo, tmp_path):
    model = load(with_settings(tiny_vlm(), tmp_path / "model", eos_token_id=0))
    assert scripted(model, "a </s> the").caption(photo, max_length=5) == "a"


def test_the_ngram_ban_leaves_out_the_prompt(photo):
    model = scripted(load(tiny_vlm()).prompted("a small circle"), "a small circle </s>")
    assert model.caption(photo, no_repeat_ngram=2) == "a small circle"
    words = scripted(load(tiny_vlm()), "a").caption(photo, no_repeat_ngram=2, max_length=3).split()
    assert words[:2] == ["a", "a"] and words.count("a") == 2


def test_a_checkpoints_own_settings_apply_and_are_recorded(photo, tmp_path):
    own = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 3, "min_new_tokens": 3}
    model = load(with_settings(tiny_vlm(), tmp_path / "model", **own))
    facts = VLMTask().facts(model, {})
    assert (facts["search"]["repetition_penalty"], facts["search"]["no_repeat_ngram"]) == (1.5, 3)
    assert facts["base_model"]["generation_config"] == {"min_new_tokens": 3}

    def plain(**settings):
        inputs = model.prompter.inputs(photo)
        found = model.network.generate(**inputs, max_new_tokens=12, **settings)
        new = found[0, inputs["input_ids"].shape[1] :]
        return model.prompter.tokenizer.decode(new, skip_special_tokens=True)

    penalized = model.caption(photo, max_length=12, no_repeat_ngram=0)
    free = model.caption(photo, max_length=12, no_repeat_ngram=0, repetition_penalty=1)
    assert penalized == plain(no_repeat_ngram_size=0) != free
    assert free == plain(no_repeat_ngram_size=0, repetition_penalty=1.0)
    assert scripted(model, "a").caption(photo, max_length=4).split().count("a") == 3


def test_a_thinking_model_is_asked_and_taught_to_answer_at_once(photo, tmp_path):
    prompter = load(save_family("qwen3_5", tmp_path / "model")).prompter
    spell = prompter.tokenizer.convert_ids_to_tokens
    assert spell(prompter.inputs(photo)["input_ids"][0].tolist())[-2:] == ["<think>", "</think>"]
    assert spell(prompter.answers(["a"])[0]) == ["a", "</s>"]


@pytest.mark.parametrize(
    ("words", "text", "is_cut"),
    [("on the </think> small </s>", "small", False), ("on", "", True)],
)
def test_a_model_that_must_think_keeps_its_thoughts_out(photo, tmp_path, words, text, is_cut):
    file = save_family("qwen3_5", tmp_path / "model") / "chat_template.jinja"
    write(file, file.read_text().replace("enable_thinking is false", "false"))
    ((caption,),) = scripted(load(file.parent), words).candidates(photo, max_length=9)
    assert (caption.text, caption.is_cut) == (text, is_cut)


def test_an_overflow_is_no_caption(photo):
    model = tuwen.load(tiny_vlm(), "cpu", precision="float16")
    model.network.get_decoder().norm.weight.fill_(60_000)
    with pytest.raises(UserError, match="float16 it has overflowed"):
        model.caption(photo)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_florence_2_runs_in_half_precision(photo, precision, tmp_path):
    base, dtype = save_family("florence2", tmp_path / "base"), getattr(torch, precision)
    folder = with_settings(
        base, tmp_path / "model", suppress_tokens=[0, 1, 3, 4], bad_words_ids=[[2]]
    )
    model = tuwen.load(folder, "cpu", precision=precision).prompted("<CAPTION>")
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
    inputs = transformers.BatchFeature(model.prompter.inputs(photo)).to(dtype)
    found = network.generate(**inputs, max_new_tokens=6, forced_eos_token_id=None)[0]
    expected = model.prompter.tokenizer.decode(found, skip_special_tokens=True)
    assert model.network.dtype == dtype and model.caption(photo, max_length=6) == expected != ""
