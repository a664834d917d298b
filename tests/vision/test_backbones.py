import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import make_photos
from PIL import Image

from tuwen import UserError
from tuwen.storage.stages import cached_each, cached_folder
from tuwen.vision.backbone import Backbone
from tuwen.vision.feature_cache import cache_features
from tuwen.vision.photos import inspect_photos


def tiny():
    return Backbone("tuwen", "tiny_cnn", pretrained=False, precision="float32")


def cached(backbone, paths):
    fingerprints = inspect_photos(paths)
    cache = cache_features(backbone, dict(zip(fingerprints, paths, strict=True)))
    return cache, cache.read(fingerprints)


def count_photos(backbone):
    seen = []
    backbone.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    return seen


@pytest.mark.parametrize(
    ("source", "name", "settings", "shape"),
    [
        ("torchvision", "resnet18", {"image_size": 64}, (512, 4, 512)),
        ("timm", "resnet18.a1_in1k", {"image_size": 96, "grid_size": 2}, (512, 4, 512)),
        ("timm", "vit_tiny_patch16_224", {}, (192, 196, 192)),
    ],
)
def test_backbones_give_a_vector_and_a_grid(source, name, settings, shape):
    assert Backbone(source, name, pretrained=False, **settings).shape == shape


def test_a_transformers_folder_is_rebuilt_without_the_folder(tmp_path):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained(tmp_path / "vit")
    BitImageProcessor(crop_size=28).save_pretrained(tmp_path / "vit")
    backbone = Backbone("transformers", str(tmp_path / "vit"))
    assert str(tmp_path) not in str(backbone.description())
    twin = Backbone(**backbone.description())
    twin.load_state_dict(backbone.state_dict())
    pixels = torch.randn(1, 3, 28, 28)
    assert backbone.shape == (8, 4, 8)
    assert torch.equal(twin.encode(pixels).grid, backbone.encode(pixels).grid)


def test_torchvision_weights_from_a_file_give_its_own_features(tmp_path):
    from torchvision.models import resnet18

    model, pixels = resnet18().eval(), torch.randn(1, 3, 64, 64)
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    backbone = Backbone("torchvision", "resnet18", weights=str(tmp_path / "weights.pth"))
    torch.testing.assert_close(model.fc(backbone(pixels).vector), model(pixels))
    assert not backbone.is_published


def test_a_mistyped_backbone_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean resnet101"):
        Backbone("torchvision", "resnet_101")


def test_the_cache_equals_prediction_and_redoes_only_a_replaced_photo(tmp_path, empty_cache):
    backbone, paths = tiny(), make_photos(tmp_path, ["a.png", "b.png", "c.png"])
    cached(backbone, paths)
    Image.new("RGB", (9, 9), "yellow").save(paths[1])
    seen = count_photos(backbone)
    _, features = cached(backbone, paths)
    assert len(seen) == 1
    fresh = backbone.encode(torch.stack([backbone.preprocessing(path) for path in paths]))
    torch.testing.assert_close(features[:2], fresh[:2], atol=1e-6, rtol=2e-3)


def test_the_cache_goes_on_after_a_kill(tmp_path, empty_cache):
    backbone, paths = tiny(), make_photos(tmp_path, ["a.png", "b.png", "c.png"])
    cache, whole = cached(backbone, paths)
    os.truncate(cache.rows.path, cache.rows.path.stat().st_size - 10)
    seen = count_photos(backbone)
    torch.testing.assert_close(cached(backbone, paths)[1][:2], whole[:2], atol=1e-6, rtol=2e-3)
    assert len(seen) == 1


def test_a_stage_is_built_once_and_never_left_half_made(empty_cache):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("stage", "key", fail)
    builds = []
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(lambda _: cached_folder("stage", "key", builds.append), range(3)))
    assert (len(builds), list(folder.iterdir())) == (1, [])


def test_a_stage_of_items_computes_only_new_ones(empty_cache):
    assert cached_each("stage", "key", ["a", "b"], str.upper) == ["A", "B"]
    assert cached_each("stage", "key", ["b", "c", "b"], lambda item: item * 2) == ["B", "cc", "B"]
