"""A photo's sample depends on the seed and on the photo alone."""

import numpy as np
import pytest
from helpers import PROJECT
from PIL import Image

import tuwen
from tuwen.data.records import Record
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.stages import file_fingerprint


@pytest.fixture(params=["decoder", "pretrained"])
def model(request):
    stored = PROJECT / "tests/fixtures/format_1/deep_nic/model"
    model = tuwen.load(
        stored if request.param == "decoder" else tiny_vlm(), "cpu", False, "float32"
    )
    model.search = model.search.changed(sample=True, temperature=2.0, max_length=8, n_best=2)
    return model


@pytest.fixture
def photos(tmp_path):
    """They look the same, so only their seeds can tell their captions apart."""
    for number in range(6):
        pixels = np.full((32, 32, 3), 128, np.uint8)
        pixels[0, number] += 1
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    return sorted(tmp_path.glob("*.png"))


def test_a_sample_depends_on_neither_the_batch_nor_the_order(model, photos):
    whole = model.caption(photos, seed=0)
    assert len(set(whole)) > 3 and whole != model.caption(photos, seed=1)
    assert model.caption(photos, seed=0, batch_size=1) == whole
    assert model.caption(photos[:1:-1], seed=0, batch_size=3) == whole[:1:-1]


def test_an_evaluation_samples_as_seed_0_does_in_any_batch(model, photos):
    records = [Record(p.name, p, ("a",), "test", file_fingerprint(p)) for p in photos]
    generate = model.for_records(records)
    found = [caption.text for rows in ([4, 5], [0], [1, 2, 3]) for caption in generate(rows)]
    assert found == model.caption([*photos[4:], *photos[:4]], seed=0)


def test_rounding_in_half_precision_does_not_reach_across_a_batch(photos):
    model, sizes = tuwen.load(tiny_vlm(), "cpu", precision="bfloat16"), set()
    model.network.lm_head.register_forward_hook(lambda _, inputs, logits: sizes.add(len(logits)))
    model.caption(photos, sample=True, seed=0, max_length=2)
    assert sizes == {1}
