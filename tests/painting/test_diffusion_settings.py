"""What needs no pipeline: the choice of weights, and the settings as arguments."""

import pytest

from tuwen import UserError
from tuwen.painting.diffusion.sampling import Sampling, parse_size
from tuwen.painting.diffusion.weights import choose_weights

UNET, TEXT = "unet/diffusion_pytorch_model", "text_encoder/model"
PARTS, SMALL = ["unet", "text_encoder", "tokenizer"], ["tokenizer/merges.txt", "unet/config.json"]
FORMS = [".safetensors", ".fp16.safetensors", ".non_ema.safetensors", ".bin", ".fp16.bin"]
OTHERS = ["v1-5.ckpt", "vae_1_0/config.json", "unet/model.onnx", f"{UNET}.msgpack"]


@pytest.mark.parametrize(
    ("precision", "variant", "unet"),
    [
        ("float32", None, f"{UNET}.safetensors"),
        ("bfloat16", None, f"{UNET}.safetensors"),
        ("float16", "fp16", f"{UNET}.fp16.safetensors"),
    ],
)
def test_one_set_is_chosen_from_many(precision, variant, unet):
    files = [*(UNET + form for form in FORMS), f"{TEXT}.safetensors", *SMALL, *OTHERS]
    expected = sorted([unet, f"{TEXT}.safetensors", *SMALL])
    assert choose_weights(files, PARTS, precision) == (expected, variant, False)


def test_shards_come_with_their_index_unless_there_is_a_whole_file():
    shards = [f"{UNET}-0000{n}-of-00002.safetensors" for n in (1, 2)]
    files = [*shards, f"{UNET}.safetensors.index.json"]
    assert choose_weights(files, PARTS, "float32").files == files
    whole = [f"{UNET}.safetensors"]
    assert choose_weights([*files, *whole], PARTS, "float32").files == whole


def test_safetensors_of_another_precision_go_before_pickles():
    half, pickled = [f"{UNET}.fp16.safetensors"], [f"{UNET}.bin"]
    assert choose_weights([*half, *pickled], PARTS, "float32") == (half, "fp16", False)
    assert choose_weights(pickled, PARTS, "float16") == (pickled, None, True)
    with pytest.raises(UserError, match="no whole set"):
        choose_weights([f"{UNET}.non_ema.safetensors"], PARTS, "float32")


@pytest.mark.parametrize("typed", ["768x512", "768 × 512", "768X512px", " 768*512"])
def test_a_size_is_read_as_people_type_it(typed):
    assert parse_size(typed) == (768, 512) and parse_size(512) == (512, 512)


@pytest.mark.parametrize(
    "wrong", [(0, 1, 8), (10**6, 1, 8), (1, -1, 8), (1, float("nan"), 8), (1, 1, 4), (1, 1, "9x")]
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(UserError, match=r"^(steps|guidance|size) "):
        Sampling().changed(*wrong)


def test_guidance_reaches_the_argument_that_the_family_reads():
    zero = Sampling().changed(None, 0, None)
    assert zero.arguments({"guidance_scale": 3.5, "true_cfg_scale": 1}, "") == {"guidance_scale": 0}
    qwen = {"guidance_scale": None, "true_cfg_scale": 4.0, "negative_prompt": None}
    assert zero.arguments(qwen, "") == {"true_cfg_scale": 0, "negative_prompt": " "}
    with pytest.raises(UserError, match="A Pipe takes no guidance"):
        zero.arguments({}, "Pipe")
