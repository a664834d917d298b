"""What is handed to peft, and the ways to load and train a large model."""

import pytest
import torch
from helpers import (
    assert_same_run,
    break_off,
    checkpoint,
    make_photos,
    prepared,
    read_json,
    run_training,
    weights,
    write,
)
from safetensors.torch import load_file
from torch.nn import functional as F
from vlm_families import save_peft_adapter

import tuwen
from tuwen import UserError
from tuwen.captioning.vlm.storage import store_adapter
from tuwen.data.records import Record
from tuwen.pretrained.answers import answer_logits
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.model_folder import write_model
from tuwen.storage.stages import file_fingerprint

LORA = ["experiment=vlm_lora", "scoring.tokenizer=space", "data.batch_size=8"]


@pytest.fixture
def photo(tmp_path):
    return make_photos(tmp_path, ["a.png"])[0]


def load(folder, **options):
    return tuwen.load(folder, **{"precision": "float32"} | options)


def adapted_layers(model):
    return {name.rpartition(".")[2] for name in model.adapter.targeted_module_names}


def test_each_target_is_adapted_or_refused():
    with pytest.raises(UserError, match=r"no layer named vproj\. Did you mean v_proj.* lm_head"):
        load(tiny_vlm()).adapted(Lora(targets=["q_proj", "vproj", "lm_head"]))
    model = load(tiny_vlm()).adapted(Lora(targets=["q_proj", "lm_head"]))
    assert adapted_layers(model) == {"q_proj", "lm_head"}
    assert load(tiny_vlm()).adapted(Lora()).lora.targets == ("q_proj", "v_proj")


def test_a_stored_adapter_that_lists_more_than_it_adapted_opens(tmp_path):
    stored = store_adapter(load(tiny_vlm()).adapted(Lora(targets=["q_proj"])))
    stored.description["lora"]["targets"] = ["q_proj", "vproj", "lm_head"]
    write_model(tmp_path, *stored)
    model = load(tmp_path)
    assert model.lora.targets == ("q_proj",) and adapted_layers(model) == {"q_proj"}


@pytest.mark.parametrize("settings", [{}, {"target_modules": "all-linear", "use_dora": True}])
def test_a_folder_of_plain_peft_is_a_captioner(photo, settings, tmp_path):
    tuned = save_peft_adapter(tiny_vlm(), tmp_path / "adapter", **settings)
    records = [Record(photo.name, photo, ("a",), "test", file_fingerprint(photo))]
    base, model = load(tiny_vlm(), device="cpu"), load(tmp_path / "adapter", device="cpu")
    base.search = model.search = base.search.changed(max_length=8)
    (untuned,) = base.for_records(records)([0])  # its image tokens are now in the cache
    inputs = model.prompter.inputs(photo)
    new = tuned.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
    expected = model.prompter.tokenizer.decode(new, skip_special_tokens=True)
    ((fresh,),), (cached,) = model.candidates(photo), model.for_records(records)([0])
    assert fresh.text == cached.text == expected and abs(fresh.score - untuned.score) > 0.01
    assert cached.score == pytest.approx(fresh.score, abs=1e-4)


def test_a_peft_adapter_that_does_not_fit_its_base_is_refused(tmp_path):
    save_peft_adapter(tiny_vlm(), tmp_path)
    file = tmp_path / "adapter_config.json"
    write(file, read_json(file) | {"target_modules": ["k_proj"]})
    with pytest.raises(UserError, match="does not fit"):
        load(tmp_path)


def test_a_peft_adapter_trains_further(tmp_path):
    save_peft_adapter(tiny_vlm(), tmp_path)
    settings = [*LORA, f"init_from={tmp_path}", "model.lora.targets=[q_proj,v_proj]"]
    module, _ = prepared(*settings, "model.lora.rank=8")
    saved = load_file(tmp_path / "adapter_model.safetensors")
    torch.testing.assert_close(store_adapter(module.pipeline).weights, saved)
    with pytest.raises(UserError, match="Give the rank, alpha and targets"):
        prepared(*settings, "model.lora.rank=4")


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"model_type": "internvl_chat"}, "OpenGVLab/InternVL3-1B-hf"),
        ({"model_type": "florence2", "vision_config": {"dim_embed": [8]}}, "florence-community/"),
        ({"model_type": "other"}, "often ends in -hf"),
    ],
)
def test_a_repository_for_its_authors_code_points_to_a_converted_one(config, remedy, tmp_path):
    write(tmp_path / "config.json", config | {"auto_map": {"AutoModelForCausalLM": "own.Model"}})
    with pytest.raises(UserError, match=remedy):
        tuwen.load(tmp_path, allow_custom_code=True)


def test_a_device_map_places_the_model_and_keeps_its_caption(photo):
    expected = load(tiny_vlm()).caption(photo, max_length=8)
    assert load(tiny_vlm(), device_map="auto").caption(photo, max_length=8) == expected
    spread = load(tiny_vlm(), device_map={"model": "cpu", "lm_head": "disk"})
    assert spread.network.lm_head.weight.is_meta
    assert spread.to(torch.device("cpu")).caption(photo, max_length=8) == expected
    with pytest.raises(UserError, match="is for a vision-language model"):
        tuwen.load("en", device_map="auto")


def test_gradient_checkpointing_runs_layers_twice_for_the_same_gradients():
    gradients, calls = [], []
    for is_on in (False, True):
        module, _ = prepared(*LORA, f"model.gradient_checkpointing={is_on}")
        layer = module.network.get_decoder().layers[0].mlp.gate_proj
        batch, prompter = module.datasets["train"].collate([0, 1]), module.train().pipeline.prompter
        logits, targets, _ = answer_logits(prompter, batch.inputs, batch.answers)
        layer.register_forward_pre_hook(lambda *_, is_on=is_on: calls.append(is_on))
        F.cross_entropy(logits, targets).backward()
        gradients.append({k: w.grad for k, w in module.named_parameters() if w.requires_grad})
    assert calls == [True]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_a_long_training_caption_is_whole_unless_a_limit_is_set_and_then_counted(tmp_path):
    names = [f"{n}.png" for n in range(20)]
    make_photos(tmp_path, names)
    rows = [f"{name},{'a ' * 80}circle" for name in names]
    write(tmp_path / "captions.csv", "\n".join(["image,caption", *rows]))
    settings = [*LORA, "data=folder", f"data.root={tmp_path}", "model.base=tiny_vlm"]
    for limit, length in (([], 82), (["model.max_tokens=9"], 9)):
        module, _ = prepared(*settings, *limit)
        rows = module.datasets["train"].rows
        assert {len(answer) for _, answers in rows for answer in answers} == {length}
        assert module.facts()["cut"] == {"training": len(rows) * len(limit)}


@pytest.mark.slow
def test_float16_trains_with_a_scaled_loss(tmp_path):
    with pytest.raises(UserError, match=r"trainer\.precision=16-mixed"):
        run_training(tmp_path / "unscaled", *LORA, "model.precision=float16")
    run = tmp_path / "scaled"
    metrics = run_training(run, *LORA, "model.precision=float16", "trainer.precision=16-mixed")
    assert metrics["base_model"]["precision"] == "float16"
    assert all(weight.isfinite().all() and weight.any() for weight in weights(run).values())


@pytest.mark.slow
def test_4_bit_weights_train_and_resume(tmp_path):
    settings = [*LORA, "model.precision=4bit", "model.gradient_checkpointing=true"]
    settings += ["checkpoint_every_steps=1"]
    run_training(tmp_path / "whole", *settings)
    break_off(tmp_path / "broken", 2, *settings)
    run_training(tmp_path / "broken", *settings)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    layer = tuwen.load(tmp_path / "whole").network.get_decoder().layers[0].mlp.up_proj
    assert layer.base_layer.weight.dtype == torch.uint8
    trained = checkpoint(tmp_path / "whole")["state_dict"]
    assert all("lora_" in name and weight.any() for name, weight in trained.items())


@pytest.mark.slow
def test_a_run_resumes_that_named_its_layers_by_another_pattern(tmp_path):
    settings = [*LORA, "checkpoint_every_steps=1"]
    break_off(tmp_path, 2, *settings)
    saved = checkpoint(tmp_path)
    texts = saved["model"]["texts"]
    texts["adapter_config.json"] = texts["adapter_config.json"].replace("q_proj", "q_proj|query")
    torch.save(saved, tmp_path / "checkpoints/last.ckpt")
    assert run_training(tmp_path, *settings)["resumed_at"] == [2]
