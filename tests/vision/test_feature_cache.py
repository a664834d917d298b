"""The caches give what the photos themselves give."""

import numpy as np
import pytest
import torch
from helpers import MODELS, load_data, make_photos, run_training, write
from PIL import Image

import tuwen
from tuwen.captioning.batches import PhotoReader
from tuwen.captioning.evaluation import evaluate
from tuwen.data.records import Record
from tuwen.vision.backbone import Backbone
from tuwen.vision.pixel_cache import cache_pixels


def test_a_turned_jpeg_is_upright_in_training_in_both_caches_and_in_prediction(tmp_path):
    upright, exif, path = Image.new("RGB", (400, 600), "blue"), Image.Exif(), tmp_path / "a.jpg"
    upright.paste("red", (0, 0, 400, 300))
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).convert("CMYK").save(path, exif=exif)
    backbone = Backbone("tuwen", "tiny_cnn", pretrained=False, precision="float32")
    records = [Record("a", path, ("a flag",), fingerprint="turned")]

    pixels = backbone.preprocessing(path)[None]
    assert (pixels - backbone.preprocessing(upright)).abs().mean() < 0.05
    assert torch.equal(PhotoReader(backbone.preprocessing)(records), pixels)
    cached = PhotoReader.cached(backbone, records)(records)
    torch.testing.assert_close(cached[:2], backbone.encode(pixels)[:2], atol=1e-6, rtol=2e-3)
    (square,) = cache_pixels({"turned": path}, 8).read(["turned"])
    np.testing.assert_allclose(square[[0, -1], 0], [[255, 0, 0], [0, 0, 255]], atol=8)


def test_cached_features_give_the_captions_of_pixels(english_run, empty_cache):
    model, records = tuwen.load(english_run), load_data("demo", "null").checked.records["test"][:20]
    model.backbone.finetune, model.backbone.is_published = False, True  # only such a one is cached
    from_pixels = model.caption([record.path for record in records])
    evaluation = evaluate(model, records, {}, "space", meteor=False)
    assert (empty_cache / "features").is_dir()
    assert [caption.text for caption in evaluation.captions] == from_pixels


@pytest.mark.parametrize(
    ("experiment", "stage"),
    [("chinese_caption_dual_att", "tagger"), ("dfgan_cbam", "text_encoder")],
)
@pytest.mark.slow
def test_an_edited_caption_rebuilds_its_stage_and_no_features(
    experiment, stage, tmp_path, empty_cache, capsys
):
    photos = make_photos(tmp_path, [f"{number}.png" for number in range(12)])
    splits = ["train"] * 8 + ["val", "test"] * 2
    settings = [f"experiment={experiment}", *MODELS[experiment], "backbone.finetune=false"]
    settings += ["data=folder", f"data.root={tmp_path}", "preset=demo", "data.language=en"]
    settings += ["text.tokenizer=english", "scoring.tokenizer=space"]

    def train(name, first_caption):
        captions = [first_caption, *["a red dog", "a blue cat"] * 6]
        rows = [f"{p.name},{c},{s}" for p, c, s in zip(photos, captions, splits, strict=False)]
        write(tmp_path / "captions.csv", "\n".join(["image,caption,split", *rows]))
        run_training(tmp_path / name, *settings)
        return capsys.readouterr().err

    first, edited = train("first", "a red dog"), train("edited", "a blue cat")
    assert f"Training the {stage}" in first and f"Training the {stage}" in edited
    assert "pictures once" in first and "pictures once" not in edited
