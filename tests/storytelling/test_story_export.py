"""A merged storyteller's card asks it as tuwen does."""

import re

import pytest
from helpers import make_scenes

import tuwen
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.tiny import STORY_NAME, tiny_vlm
from tuwen.storage.exporting import export_model
from tuwen.storage.model_folder import write_model
from tuwen.storytelling.vlm.albums import INPUTS, AlbumPhoto, AlbumReader
from tuwen.storytelling.vlm.storage import store_adapter

DESCRIPTIONS = ["a red circle", "the blue square"]


@pytest.mark.parametrize("reads", INPUTS)
def test_the_cards_example_gives_the_adapters_answer(reads, tmp_path, monkeypatch):
    teller = tuwen.load(tiny_vlm(STORY_NAME), "cpu", precision="float32", kind="storyteller")
    teller = teller.adapted(Lora()).reading(reads, "everyday")
    occasion = ["a red circle"] * (reads == "both")
    teller = teller.prompted("[the {occasion} .] describe the square" if occasion else None)
    teller.search = teller.search.changed(sample=False, best_of=1, max_length=1, no_repeat_ngram=0)
    for name, weight in teller.network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.1)
    write_model(tmp_path / "adapter", *store_adapter(teller))
    monkeypatch.chdir(export_model(tmp_path / "adapter", out := tmp_path / "out"))
    photos = make_scenes(out, ["a.jpg", "b.jpg"])
    card = (out / "README.md").read_text()
    exec(re.search(r"(?s)```python\n(.*?)```", card)[1], names := {})

    arguments = [photos] * (reads != "descriptions") + [DESCRIPTIONS] * (reads != "pixels")
    album = [
        AlbumPhoto(None if reads == "descriptions" else photo, "" if reads == "pixels" else text)
        for photo, text in zip(photos, DESCRIPTIONS, strict=True)
    ]
    inputs = AlbumReader(teller.prompter)(album, *occasion)
    tokens = teller.network.generate(**inputs, max_new_tokens=90)[0, inputs["input_ids"].shape[1] :]
    expected = teller.prompter.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    assert expected and names["tell"](*arguments, *occasion) == expected
    assert ("`everyday`" in card) == (reads != "pixels")


def test_a_storyteller_is_exported_with_another_prompt(tmp_path):
    teller = tuwen.load(tiny_vlm(STORY_NAME), "cpu", precision="float32", kind="storyteller")
    write_model(tmp_path / "adapter", *store_adapter(teller.adapted(Lora())))
    out = export_model(tmp_path / "adapter", tmp_path / "out", prompt="a red circle")
    assert "PROMPT = 'a red circle'" in (out / "README.md").read_text()
