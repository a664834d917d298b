"""The projected discriminator, and what keeps a painter's scores honest."""

from types import SimpleNamespace

import pytest
import timm
import torch
from helpers import MODELS, checkpoint, final_loss, prepared, run_training
from PIL import Image
from torch.nn import functional as F

import tuwen
from tuwen import UserError
from tuwen.metrics.distances import precision_and_recall
from tuwen.painting.collapse import describe_collapse
from tuwen.painting.evaluation import PictureScorer
from tuwen.painting.losses import ProjectedLosses, background_loss, contrastive_loss
from tuwen.painting.networks.frozen_features import FrozenFeatures
from tuwen.painting.networks.generator import Generator
from tuwen.painting.networks.projected_discriminator import ProjectedDiscriminator
from tuwen.vision.pixel_cache import middle_square

BEST = ["experiment=best_painter", *MODELS["best_painter"]]


def test_folding_batch_norm_keeps_the_features(monkeypatch):
    network = timm.create_model("test_resnet", features_only=True)
    network(torch.randn(4, 3, 32, 32))  # so that its statistics are not those of the start
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: network)
    frozen, pictures = FrozenFeatures("test_resnet", False, 32), torch.rand(2, 3, 32, 32)
    expected = network.eval()(((pictures + 1) / 2 - frozen.mean) / frozen.std)[-4:]
    torch.testing.assert_close(frozen.train()(pictures), expected, atol=1e-4, rtol=1e-4)
    assert repr(frozen).count("BatchNorm") < repr(network).count("BatchNorm") / 2


def test_only_strided_depthwise_convolutions_leave_bfloat16(monkeypatch):
    frozen, types = FrozenFeatures("test_efficientnet", False, 32), {True: set(), False: set()}
    convolve = F.conv2d

    def recording(x, weight, bias, stride, padding, dilation, groups):
        result = convolve(x, weight, bias, stride, padding, dilation, groups)
        types[groups > 1 and max(stride) > 1].add(result.dtype)
        return result

    monkeypatch.setattr(F, "conv2d", recording)
    with torch.autocast("cpu"):
        stages = frozen(torch.rand(2, 3, 32, 32))
    assert types == {True: {torch.float32}, False: {torch.bfloat16}}
    assert {stage.dtype for stage in stages} == {torch.bfloat16}


@pytest.mark.parametrize(("size", "count"), [(32, 1), (64, 2), (128, 2), (256, 2)])
def test_every_size_passes_a_gradient_to_cbam_and_conditioning_augmentation(size, count):
    generator = Generator(8, size, width=2, noise_size=4, condition_size=4, batch_norm=True)
    discriminator = ProjectedDiscriminator(8, size, 4, "test_resnet", pretrained=False)
    sentences, losses = torch.randn(count, 8), ProjectedLosses(discriminator, 0.5)
    optimizer = torch.optim.SGD(generator.parameters(), 0.1)
    discriminator.calibrate(photos := torch.rand(count, 3, size, size))
    for _ in range(2):  # the affine layers start without reading the text
        fake = losses.views(generator(sentences, torch.randn(count, 8))[0])
        assert losses.discriminator_loss(losses.views(photos), fake, sentences).isfinite()
        losses.generator_loss(fake, sentences).backward()
        optimizer.step()
    assert generator.cbam.spatial.weight.grad.any() and generator.augment.gaussian.weight.grad.any()
    assert all(parameter.grad is None for parameter in discriminator.frozen.parameters())


def test_one_pass_through_the_frozen_network_serves_both_updates(tmp_path, monkeypatch):
    passes, forward = [], FrozenFeatures.forward
    monkeypatch.setattr(FrozenFeatures, "forward", lambda *a: passes.append(1) or forward(*a))
    run_training(tmp_path, *BEST)
    assert len(passes) == 2 + 2 * checkpoint(tmp_path)["global_step"]  # 32 photos calibrate it
    assert tuwen.load(tmp_path).adversary() == "test_resnet"
    assert (tmp_path / "report.html").read_text("utf-8").count('alt="nearest"') == 6


def test_a_second_network_has_verdicts_of_its_own_and_is_named_but_not_stored():
    module, _ = prepared(*BEST, "model.projection.second=test_efficientnet")
    network, photos = module.discriminator, torch.rand(2, 3, 32, 32, requires_grad=True)
    verdicts = network.judge(network.encode(network.project(photos)), torch.randn(2, 32))
    assert len(verdicts) == 2 * (4 + 2)
    assert torch.autograd.grad(verdicts[-1].sum(), photos)[0].any()
    assert module.pipeline.adversary() == "test_resnet and test_efficientnet"
    network.is_published = True
    frozen = {k for k in module.state_dict() if k.split(".")[1] in ("frozen", "second")}
    assert module.frozen_weights().keys() == frozen and any(".second." in k for k in frozen)


def test_matched_pairs_have_the_lower_contrastive_loss():
    sentences = torch.eye(4)
    assert contrastive_loss(sentences, sentences) < 1e-3
    assert contrastive_loss(sentences.roll(1, 0), sentences) == pytest.approx(10, abs=0.01)


def test_the_noise_prescribes_a_rim_within_the_photos_variety():
    def framed(*rims):
        pictures = torch.tensor(rims).view(-1, 1, 1, 1).repeat(1, 3, 16, 16)
        pictures[..., 2:-2, 2:-2] = torch.randn(len(rims), 3, 12, 12)
        return pictures

    photos, noise = framed(-0.1, 0.5), torch.tensor([[2.0, 0, 0, 9], [-1.0, 0, 0, 9]])
    assert background_loss(framed(0.8, -0.1), noise, photos) == pytest.approx(0, abs=1e-3)
    assert background_loss(framed(0.2, 0.2), noise, photos) == pytest.approx(0.45, abs=1e-3)
    assert background_loss(framed(0.5), noise[:1], photos[1:]) < 0.01
    striped = framed(0.8, -0.1) + torch.tensor([1.0] * 8 + [-1.0] * 8)
    assert background_loss(striped, noise, photos) == pytest.approx(1, abs=1e-3)


def test_a_background_needs_noise_of_its_own(tmp_path):
    with pytest.raises(UserError, match="noise_size of at least 4"):
        run_training(tmp_path, *BEST, "model.background_weight=1", "model.noise_size=3")


def test_half_of_all_noises_mirror_the_picture():
    generator = Generator(8, 32, width=2, noise_size=4, condition_size=4)
    sentences, noise = torch.randn(2, 8), torch.randn(2, 8)
    noise[:, 3] = torch.tensor([1, -1])
    plain, generator.mirror = generator(sentences, noise)[0], True
    assert generator(sentences, noise)[0].equal(torch.stack([plain[0], plain[1].flip(2)]))


@pytest.mark.slow
def test_a_painter_learns_to_take_its_background_from_the_noise(tmp_path):
    taught, untaught = (
        final_loss(tmp_path, "background", weight, *BEST, "trainer.max_epochs=8")
        for weight in (1000, 1e-6)
    )
    assert taught < 0.7 * untaught


def test_a_loss_of_variety_costs_recall_and_no_precision():
    real = torch.randn(400, 2)
    narrow = precision_and_recall(real, 0.1 * torch.randn(400, 2))
    wide = precision_and_recall(real, 10 * torch.randn(400, 2))
    assert narrow["precision"] > 90 and narrow["recall"] < 15
    assert wide["recall"] > 90 and wide["precision"] < 15


def test_a_copy_of_a_training_photo_finds_it_and_the_adversary_may_not_score():
    module, data = prepared(*BEST)
    judge, training = PictureScorer(torch.device("cpu"), "tiny"), data.photos_of()["train"]
    assert judge.nearest(middle_square(training[7].picture, 32), training) == training[7]
    module.pipeline.projected_through = "vit_small_patch14_dinov2"
    with pytest.raises(UserError, match="would flatter"):
        PictureScorer(torch.device("cpu"), "dinov2").evaluator(module.pipeline, training, [], {})


@pytest.mark.parametrize(
    ("draw", "fault"),
    [
        (lambda seed: Image.new("RGB", (8, 8), (seed, 90, 200)), "flat colour"),
        (lambda seed: Image.linear_gradient("L").convert("RGB"), "every noise"),
        (lambda seed: Image.linear_gradient("L").convert("RGB").rotate(40 * seed), "None"),
    ],
)
def test_each_kind_of_collapse_is_named(draw, fault):
    painter = SimpleNamespace(sample=lambda prompts, seeds: map(draw, seeds))
    assert fault in str(describe_collapse(painter, "a bird"))


def test_a_run_that_collapses_says_so_at_validation(tmp_path, monkeypatch, capsys):
    forward = Generator.forward
    monkeypatch.setattr(Generator, "forward", lambda *a: [0 * part for part in forward(*a)])
    run_training(tmp_path, "experiment=dfgan_cbam", *MODELS["dfgan_cbam"])
    assert "collapsed by step 4. Its pictures are one flat colour" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        "model.matching_weight=-1",
        "model.background_weight=-1",
        "model.projection.name=nothing",
    ],
)
def test_a_wrong_setting_is_named_before_any_training(tmp_path, setting, capsys):
    with pytest.raises(UserError, match=setting.partition("=")[0].split(".")[1]):
        run_training(tmp_path / "run", *BEST, setting)
    assert not (tmp_path / "run").exists() and "Training" not in capsys.readouterr().err
