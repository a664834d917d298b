"""A merged adapter, run from its card's example in a process that imports no tuwen."""

import json
import shutil

import pytest
import torch
from helpers import make_scenes, read_json, run_python, write
from safetensors.torch import load_file
from vlm_families import FAMILIES, save_family, save_peft_adapter

import tuwen
from tuwen import UserError
from tuwen.captioning.vlm.storage import store_adapter
from tuwen.pretrained import export
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.exporting import export_model
from tuwen.storage.model_folder import write_model

RUN_CARDS = """
import contextlib, io, json, os, re, sys
sys.modules["tuwen"] = sys.modules["peft"] = None
found = {}
for folder in json.loads(sys.argv[1]):
    os.chdir(folder)
    (example,) = re.findall(r"(?s)```python\\n(.*?)\\n```", open("README.md").read())
    with contextlib.redirect_stdout(io.StringIO()):
        exec(example, names := {})
    found[folder] = [names["caption"](photo) for photo in sys.argv[2:]]
print(json.dumps(found))
"""
ALL_LINEAR = {"target_modules": "all-linear", "lora_alpha": 4}


def save_adapter(base, folder, prompt=None, targets=("q_proj", "v_proj"), **search):
    """One of tuwen's, with random weights."""
    model = tuwen.load(base, "cpu", precision="float32").prompted(prompt)
    model = model.adapted(Lora(targets=targets))
    model.search = model.search.changed(**{"max_length": 8} | search)
    for name, weight in model.network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.1)
    write_model(folder, *store_adapter(model))
    return folder


def edit(file, **settings):
    write(file, read_json(file) | settings)


@pytest.mark.slow
def test_plain_transformers_gives_the_same_captions(tmp_path):
    photos = make_scenes(tmp_path, ["a.png", "b.png", "c.png"])
    bases = {name: save_family(name, tmp_path / name) for name in [*FAMILIES, "qwen3_5"]}
    adapters = {
        save_adapter(tiny_vlm(), tmp_path / "beams", "a ``` 'small' \\ one", beam_size=3): None,
        save_adapter(bases["idefics3"], tmp_path / "penalty", repetition_penalty=2): None,
    }
    for name, base in bases.items():
        for prompt in [None, "there is"] if name in ("blip", "git") else [None]:
            save_peft_adapter(base, folder := tmp_path / f"{name}-{prompt}", **ALL_LINEAR)
            adapters[folder] = prompt
    save_peft_adapter(tiny_vlm(), tmp_path / "dora", use_dora=True, **ALL_LINEAR)
    adapters[tmp_path / "dora"] = None

    expected = {}
    for folder, prompt in adapters.items():
        out = export_model(folder, f"{folder}-out", prompt=prompt)
        shutil.copy(photos[0], out / "photo.jpg")
        edit(out / "generation_config.json", max_new_tokens=8)  # random weights seldom end
        model = tuwen.load(folder, "cpu", precision="float32").prompted(prompt)
        expected[str(out)] = model.caption(photos, max_length=8)
    done = run_python("-c", RUN_CARDS, json.dumps([*expected]), *photos, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
    assert len({caption for captions in expected.values() for caption in captions}) > len(adapters)


def test_the_folder_has_tuwens_settings_and_no_path(tmp_path):
    import transformers

    base = save_family("idefics3", tmp_path / "base")
    edit(base / "generation_config.json", suppress_tokens=[2], num_beams=4, early_stopping=True)
    sampling = {"sample": True, "temperature": 0.5, "top_p": 0.9, "no_repeat_ngram": 3}
    source = save_adapter(base, tmp_path / "adapter", "describe the left", **sampling)
    write(source / "README.md", "For research only.")
    out = export_model(source, tmp_path / "out")

    (photo,) = make_scenes(tmp_path, ["a.png"])
    tiles = [
        transformers.AutoProcessor.from_pretrained(folder)(text="<image>", images=str(photo))
        for folder in (base, out)
    ]
    assert [len(each["pixel_values"][0]) for each in tiles] == [5, 1]
    settings = read_json(out / "generation_config.json")
    wanted = {"do_sample": True, "temperature": 0.5, "top_p": 0.9, "top_k": 0, "num_beams": 1}
    wanted |= {"max_new_tokens": 8, "no_repeat_ngram_size": 3, "suppress_tokens": [2]}
    assert {name: settings[name] for name in wanted} == wanted
    assert "PROMPT = 'describe the left'" in (out / "README.md").read_text()
    assert (out / "MODEL_CARD.md").read_text() == "For research only."
    assert (
        load_file(out / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()
    )
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in out.iterdir())
    assert len({file.stat().st_mode for file in out.iterdir()}) == 1  # a server can read them all


@pytest.mark.parametrize("target", ["lm_head", "q_proj"])
def test_tied_weights_stay_tied_unless_the_adapter_changes_one(target, tmp_path):
    import transformers

    config = transformers.AutoConfig.from_pretrained(tiny_vlm())
    config.tie_word_embeddings = config.text_config.tie_word_embeddings = True
    base = shutil.copytree(tiny_vlm(), tmp_path / "base")
    (network := transformers.LlavaForConditionalGeneration(config)).save_pretrained(base)
    out = export_model(save_adapter(base, tmp_path / "adapter", targets=[target]), tmp_path / "out")
    merged = transformers.AutoModelForImageTextToText.from_pretrained(out)
    embeddings = merged.get_input_embeddings().weight
    assert torch.equal(embeddings, network.get_input_embeddings().weight)
    assert (merged.lm_head.weight is embeddings) == (target == "q_proj")


def test_a_merge_that_changes_the_model_writes_nothing(tmp_path, monkeypatch):
    source = save_adapter(tiny_vlm(), tmp_path / "adapter")
    monkeypatch.setattr(export, "_merge", lambda model: model.adapter.unload())
    with pytest.raises(UserError, match="log-probabilities differ"):
        export_model(source, tmp_path / "out")
    assert [*tmp_path.iterdir()] == [source]
