"""The fast path for CPUs, against the exact network."""

import json
from functools import partial

import pytest
import torch
import transformers
from helpers import make_scenes, read_json, run_training
from vlm_families import save_family, save_peft_adapter

import tuwen
from tuwen import UserError
from tuwen.captioning.vlm.storage import store_adapter
from tuwen.data.records import Record
from tuwen.pretrained import fast_cpu, placement
from tuwen.pretrained.inputs import LISTED, model_arguments
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.onnx_encoder import _Graph
from tuwen.pretrained.packing import PackedLinear, can_pack
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import write_model
from tuwen.storage.stages import file_fingerprint
from tuwen.training.costs import Work, count_flops

pytestmark = pytest.mark.skipif(not can_pack(), reason="needs an x86 processor with AVX2")
FLOAT32, INT8 = (f"{kind} image encoder and float16 text weights" for kind in ("float32", "int8"))
load = partial(tuwen.load, device="cpu")


@pytest.fixture(autouse=True)
def like_a_real_model_on_a_plain_processor(monkeypatch):
    monkeypatch.setattr(placement, "has_fast_bfloat16", lambda device: False)
    monkeypatch.setattr(fast_cpu, "MIN_WIDTH", 0)


def save_base(family, folder, dtype=torch.bfloat16):
    """With two layers, and biases and norms that matter."""
    config = transformers.AutoConfig.from_pretrained(save_family(family, folder))
    config.vision_config.num_hidden_layers = 2
    network = transformers.AutoModelForImageTextToText.from_config(config)
    for weight in network.parameters():
        if weight.ndim == 1:
            weight.data += 0.2 * torch.randn_like(weight)
    network.to(dtype).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_base("idefics3", tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    targets = ["q_proj", "v_proj", "lm_head", "embed_tokens"]
    model = load(base, precision="float32").adapted(Lora(targets=targets))
    model.precision = "auto"
    for name, weight in model.network.named_parameters():
        if "lora_" in name:
            weight.data.normal_(std=0.1)
    write_model(folder := tmp_path_factory.mktemp("adapter"), *store_adapter(model))
    return folder


@pytest.fixture
def photos(tmp_path):
    return make_scenes(tmp_path / "photos", ["a.png", "b.png", "c.png"])


def outputs(model, *photos):
    arguments = model_arguments(model.network, *map(model.prompter.inputs, photos))
    with torch.no_grad():
        return model.network(**arguments).logits


def tokens(model, *photos):
    pixels = torch.cat([model.prompter.inputs(photo)["pixel_values"] for photo in photos])
    return torch.stack(model.network.get_image_features(pixels, return_dict=True).pooler_output)


def error(found, exact):
    return float((found - exact).norm() / exact.norm())


@pytest.mark.parametrize(
    ("family", "dtype"), [("idefics3", torch.float32), ("smolvlm2", torch.bfloat16)]
)
def test_an_unmeasured_encoder_stays_in_float32(family, dtype, photos, tmp_path):
    folder = save_base(family, tmp_path / "base", dtype)
    fast, exact = load(folder), load(folder, precision="float32")
    assert (fast.loaded_precision, exact.loaded_precision) == (FLOAT32, "float32")
    encoded = [
        each.network.model.vision_model(
            pixel_values=torch.linspace(-1, 1, 6144).view(2, 3, 32, 32),
            patch_attention_mask=torch.ones(2, 4, 4, dtype=torch.bool),
        ).last_hidden_state
        for each in (fast, exact)
    ]
    assert error(*encoded) < 1e-5
    assert error(outputs(fast, *photos), outputs(exact, *photos)) < 5e-3


def test_the_merged_adapter_gives_the_exact_ones_logits_and_captions(base, adapter, photos):
    fast, exact = load(adapter), load(adapter, precision="float32")
    assert fast.adapter is None and isinstance(fast.network.lm_head, PackedLinear)
    expected = outputs(exact, *photos)
    assert error(outputs(fast, *photos), expected) < 5e-3
    assert error(outputs(load(base), *photos), expected) > 0.1
    assert fast.caption(photos, max_length=5) == exact.caption(photos, max_length=5)


def test_int8_is_the_default_for_a_measured_encoder_alone(base, adapter, photos, monkeypatch):
    exact = load(base, precision="float32")
    measured = {fast_cpu.encoder_fingerprint(exact.network.model.vision_model): "tiny"}
    monkeypatch.setattr(fast_cpu, "UNHARMED_BY_INT8", measured)
    fast = load(adapter)
    assert fast.facts()["precision"] == INT8
    assert 1e-3 < error(tokens(fast, *photos), tokens(exact, *photos)) < 0.1
    exact.network.model.vision_model.encoder.layers[1].mlp.fc1.weight.mul_(1.01)
    assert fast_cpu.encoder_fingerprint(exact.network.model.vision_model) not in measured


@pytest.mark.parametrize("tiling", [False, True])
def test_int8_encodes_a_photo_alike_in_any_batch(base, photos, tiling):
    model = load(base, precision="int8").prompted(tiling=tiling)
    alone = torch.cat([tokens(model, photo) for photo in photos])
    assert error(tokens(model, *photos), alone) < 1e-6


def test_the_largest_inputs_and_weights_do_not_saturate():
    layer, graph = torch.nn.Linear(64, 2).requires_grad_(False), _Graph(is_int8=True)
    layer.weight[0], layer.weight[1] = 1, -1
    session = graph.session("inputs", graph.linear("inputs", layer))
    (found,) = session.run(None, {"inputs": torch.ones(8, 64).numpy()})
    torch.testing.assert_close(torch.from_numpy(found), layer(torch.ones(8, 64)))


def test_the_encoder_is_converted_only_when_it_is_first_used(base, photos):
    model = load(base)
    model.network(input_ids=torch.tensor([[7, 8]]))
    encoder = model.network.model.vision_model
    assert encoder._session is None and encoder._layers[0].mlp.fc1.weight.dtype == torch.bfloat16
    tokens(model, photos[0])
    assert encoder._session and not encoder._layers


def test_each_precision_has_its_own_cached_tokens(base, photos):
    record = Record("a.png", photos[0], ("a",), "test", file_fingerprint(photos[0]))
    for precision in ("float32", "int8", "auto"):
        model = load(base, precision=precision)
        assert model.input_reader([record])(record)[LISTED].equal(tokens(model, photos[0]))


def test_the_same_flops_are_counted(base, photos):
    models = [load(base, precision=precision) for precision in ("int8", "float32")]
    fast, exact = (count_flops([Work(partial(outputs, each, photos[0]))]) for each in models)
    assert fast == exact


def test_the_default_is_unchanged_elsewhere(base, adapter, tmp_path, monkeypatch):
    save_peft_adapter(base, tmp_path, target_modules=["q_proj"])
    others = [load(tmp_path), load(tiny_vlm()), load_model(adapter, "cpu", trainable=True)]
    others.append(tuwen.load(base, device_map={"": "cpu"}))
    assert [model.loaded_precision for model in others] == ["float32"] * 4
    with monkeypatch.context() as arm:
        arm.setattr(placement, "can_pack", lambda: False)
        assert load(adapter).loaded_precision == "float32"
    monkeypatch.setattr(placement, "has_fast_bfloat16", lambda device: True)
    assert load(adapter).loaded_precision == "bfloat16"
    assert load(adapter, precision="int8").network.dtype == torch.float32


def test_what_the_fast_path_cannot_do_is_refused(base, monkeypatch):
    with pytest.raises(UserError, match="int8 is for models of the SmolVLM family"):
        load(tiny_vlm(), precision="int8")
    with pytest.raises(UserError, match="int8 is for inference"):
        load_model(base, "cpu", precision="int8", trainable=True)
    model = load(base)
    with pytest.raises(UserError, match="Load it with device='cuda'"):
        model.to(torch.device("cuda"))
    with pytest.raises(UserError, match="precision='float32'"):
        model.adapted(Lora())
    monkeypatch.setattr(placement, "can_pack", lambda: False)
    with pytest.raises(UserError, match="needs an x86 processor"):
        load(base, precision="int8")


def test_captions_of_the_fast_path_are_not_resumed_without_it(
    base, photos, tmp_path, cli, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "captions.jsonl"
    command = "caption", base, *photos, "--max-length", 3, "--device", "cpu", "--out", out
    with monkeypatch.context() as interrupted:
        interrupted.setattr("tuwen.cli.caption._show", interrupt)
        assert cli(*command)[0]
    with monkeypatch.context() as arm:
        arm.setattr(placement, "can_pack", lambda: False)
        assert "is unfinished, from another model or other settings" in cli(*command)[2]
    assert not cli(*command)[0]
    assert len([*map(json.loads, out.read_text().splitlines())]) == 3


@pytest.mark.slow
def test_a_run_is_exact_and_its_evaluation_says_how_it_differs(base, tmp_path, cli):
    settings = ["experiment=vlm_lora", "scoring.tokenizer=space", "model.precision=auto"]
    settings += ["trainer.max_epochs=1", "search.max_length=4", "trainer.accelerator=cpu"]
    first = run_training(tmp_path / "first", *settings, f"model.base={base}")
    run = run_training(tmp_path / "run", *settings, f"init_from={tmp_path / 'first'}")
    assert first["base_model"]["precision"] == run["base_model"]["precision"] == "float32"

    command = "evaluate", tmp_path / "run", "--device", "cpu", "--out"
    assert "pass --precision float32" in cli(*command, tmp_path / "fast")[2]
    assert read_json(tmp_path / "fast/metrics.json")["base_model"]["precision"] == FLOAT32
    assert "may differ" not in cli(*command, tmp_path / "exact", "--precision", "float32")[2]
    assert read_json(tmp_path / "exact/metrics.json")["test"] == run["test"]
