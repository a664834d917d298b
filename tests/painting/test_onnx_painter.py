"""An exported painter against tuwen's own pictures."""

import numpy as np
import pytest
import torch
from helpers import run_without_torch
from PIL import Image
from vlm_families import TEXT, tokenizer

import tuwen
from tuwen.painting import standalone
from tuwen.painting.gan_painter import GanPainter, seeded_noise
from tuwen.painting.networks.generator import Generator
from tuwen.painting.networks.text_encoders import LSTMTextEncoder, PretrainedTextEncoder
from tuwen.storage.exporting import export_model

PROMPTS = [
    "A Bird’s red-winged, 3.5 inch  tail isn't\u200b blue's!",
    "cafe\u0301 नीली चिड़िया snake_case 1,000 o'clock 's",
]


def levels_apart(picture, other):
    return np.abs(np.asarray(picture, int) - np.asarray(other)).max()


@pytest.mark.parametrize("size", [16, 17, 64, 164, 200])
@pytest.mark.parametrize("truncation", [None, 0, 1.5, 40])
def test_a_seed_gives_torchs_noise(size, truncation):
    for seed in (0, 1, 2**32 - 1):
        found = standalone.seeded_noise(size, seed, truncation)
        np.testing.assert_allclose(found, seeded_noise(size, seed, truncation), atol=1e-5)


@pytest.mark.parametrize("name", ["english", "space", "attngan", "char"])
def test_a_prompt_has_tuwens_words(name):
    is_attngan = name == "attngan"
    encoder = LSTMTextEncoder(
        ["鸟"], "english" if is_attngan else name, reads_as_attngan=is_attngan
    )
    for prompt in ["一只 红鸟，在玩iPhone 15。"] if name == "char" else PROMPTS:
        expected = [word for word, _ in encoder.words(prompt)]
        assert standalone.split(prompt, name, encoder.vocabulary.numbers) == expected


def test_chinese_is_split_into_the_longest_known_words_or_at_spaces():
    known = dict.fromkeys(["红", "红色", "色", "小鸟", "小", "鸟"], 4)
    assert standalone.split("红色的小鸟。", "thulac", known) == ["红色", "的", "小鸟"]
    assert standalone.split("红 色小 鸟", "thulac", known) == ["红", "色", "小", "鸟"]


@pytest.mark.slow
def test_birds_draws_its_own_pictures_without_torch(tmp_path, capsys):
    out, birds = export_model("birds", tmp_path / "birds"), tuwen.load("birds", "cpu")
    assert "the prompt map is left out" in capsys.readouterr().err
    assert "non-commercial" in (out / "MODEL_CARD.md").read_text()
    exported = standalone.Painter(out)
    for seed, prompt in enumerate(["red", "A small, blue zzyzx bird.", "a yellow bird " * 20]):
        (expected,) = birds.draw(prompt, seed=seed)
        assert levels_apart(exported.draw(prompt, seed), expected) <= 2
    with pytest.raises(ValueError, match="reads no other language"):
        exported.draw("一只红色的鸟")

    command = [out / "draw.py", "a red bird", "--truncation", 1, "--seed", 7]
    assert run_without_torch(*command, cwd=tmp_path).stdout == "picture.png\n"
    again = run_without_torch(*command[:-1], 8, cwd=tmp_path)
    assert again.returncode == 1 and again.stderr.startswith("Error: [Errno 17] File exists")
    (expected,) = birds.draw("a red bird", seed=7, truncation=1)
    assert levels_apart(Image.open(tmp_path / "picture.png"), expected) <= 2


@pytest.mark.slow
def test_the_papers_generator_with_a_pretrained_text_encoder(tmp_path):
    import transformers

    subwords, ids = tokenizer(is_bert=True)
    for part in (subwords, transformers.BertModel(transformers.BertConfig(**TEXT, **ids))):
        part.save_pretrained(tmp_path / "bert")
    encoder = PretrainedTextEncoder(str(tmp_path / "bert"), max_words=5)
    settings = {"sentence_size": 16, "image_size": 32, "width": 4, "mirror": True}
    generator = Generator(**settings).eval()
    for weight in generator.parameters():
        weight.data += 0.05 * torch.randn_like(weight)  # at first it ignores the text
    painter = GanPainter(encoder, generator, settings, torch.randn(16), 0.3, "bert")
    (out := tmp_path / "out").mkdir()
    painter.write_export(out)
    prompts = ["small", "the left of a large", "there is a small on the left of the large"]
    pictures = [standalone.Painter(out).draw(prompt, 3) for prompt in prompts]
    for prompt, picture in zip(prompts, pictures, strict=True):
        assert levels_apart(picture, painter.draw(prompt, seed=3)[0]) <= 2
    assert levels_apart(*pictures[:2]) > 2
