"""Photo codes: how they are made, learned from and drawn from."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import MODELS, final_loss, prepared
from torch.nn import functional as F

import tuwen
from lightning_modules.dfgan_cbam import DFGANCBAM, MicroBatch
from tuwen import UserError
from tuwen.painting import code_bank, codes, standalone
from tuwen.painting.code_bank import CodeBank, most_typical
from tuwen.painting.codes import JITTER, KEPT, PhotoEncoder, thumbnails
from tuwen.painting.diff_augment import AUGMENTATIONS
from tuwen.painting.losses import ProjectedLosses, redrawing_loss
from tuwen.painting.networks.projected_discriminator import ProjectedDiscriminator
from tuwen.storage.exporting import export_model

CODED = ["experiment=best_painter", *MODELS["best_painter"], "model.code_size=6"]
RICHER = ["model.semantic_code_size=3", "model.projection.second=test_efficientnet"]


def photo_codes(training, network, *sizes):
    return PhotoEncoder(network, *sizes).encode(training, network)[0]


@pytest.fixture(scope="module")
def module():
    return prepared(*CODED, "data.augment=true")[0]


@pytest.fixture(scope="session")
def coded_run(shared_run):
    return shared_run("coded", *CODED, "model.penalty=true", *RICHER)


def test_codes_are_whitened_and_do_not_depend_on_the_seed(module, empty_cache):
    training = module.datasets["train"]
    torch.testing.assert_close(
        training.codes.flatten(0, 1).T.cov(), torch.eye(6), atol=1e-2, rtol=0
    )
    torch.manual_seed(5)
    before = torch.get_rng_state()
    assert photo_codes(training, module.discriminator.frozen, 6).equal(training.codes)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("fitted", [16, 2048])
def test_a_batch_has_the_code_of_each_photo_as_it_is_shown(
    module, monkeypatch, empty_cache, fitted
):
    """Codes are linear in these features, so a wrong photo or side leaves a residual."""
    monkeypatch.setattr(codes, "FITTED_PHOTOS", fitted)
    monkeypatch.setattr(codes, "BATCH_SIZE", 8)
    monkeypatch.setattr(
        codes, "pool_to_grid", lambda x, size: x.new_zeros(*x.shape[:2], size, size)
    )
    monkeypatch.setattr(codes, "thumbnails", lambda x: F.pad(x[:, :, 16, 12], (0, 189)))
    training = module.datasets["train"]
    monkeypatch.setattr(training, "codes", photo_codes(training, module.discriminator.frozen, 2))
    photos, _, found = training.collate([*range(len(training))] * 4)
    colours = F.pad(photos[:, :, 16, 12], (0, 1), value=1)
    assert (colours @ colours.pinverse() @ found - found).abs().max() < 1e-2 < found.std()


def test_a_semantic_code_follows_the_same_layout_code_and_reads_the_last_stage(module):
    training, network = module.datasets["train"], module.discriminator.frozen
    layout, semantic = photo_codes(training, network, 6, 3).split([6, 3], dim=2)
    torch.testing.assert_close(layout, training.codes, atol=1e-3, rtol=0)
    torch.testing.assert_close(semantic.flatten(0, 1).T.cov(), torch.eye(3), atol=1e-2, rtol=0)
    pooled = network(training.whole_photos(range(len(training))))[-1].mean((2, 3))
    axes = torch.linalg.svd(pooled - pooled.mean(0)).U[:, :6]
    own = semantic[:, 0] - semantic[:, 0].mean(0)
    assert (axes.T @ own).norm() > 0.9 * own.norm()


def test_other_photos_get_codes_on_the_same_axes(module):
    training = module.datasets["train"]
    fewer = replace(training, records=training.records[5:9], augment=False)
    found, typicality = module.photo_encoder.encode(fewer, module.discriminator.frozen)
    torch.testing.assert_close(found, training.codes[5:9, :1], atol=1e-3, rtol=0)
    torch.testing.assert_close(typicality, training.typicality[5:9])


def test_typicality_is_the_cosine_to_the_mean_photo_in_the_last_stage(module):
    training, network = module.datasets["train"], module.discriminator.frozen
    photos = training.whole_photos(range(len(training)))
    pooled = network(torch.cat([photos, photos.flip(3)]))[-1].mean((2, 3))
    expected = F.cosine_similarity(pooled[: len(photos)], pooled.mean(0, keepdim=True))
    torch.testing.assert_close(training.typicality, expected, atol=1e-6, rtol=0)
    assert expected.std() > 1e-4


def test_a_rare_subject_keeps_its_own_most_typical_photos():
    """The last 300 photos have captions of their own, and are less typical than any other."""
    sentences = F.one_hot((torch.arange(5000) >= 4700).long()) + 0.01 * torch.randn(5000, 2)
    typicality = torch.cat([1 + torch.rand(4700), torch.linspace(0, 1, 300)])
    kept = most_typical(typicality, F.normalize(sentences), 0.2)
    rare = kept[kept >= 4700]
    assert len(kept) == 1000 and typicality[kept[kept < 4700]].min() > 1.7
    assert 55 <= len(rare) <= 65 and rare.tolist() == [*range(5000 - len(rare), 5000)]


@pytest.mark.parametrize(
    ("count", "share", "kept"), [(40, 0.2, 40), (900, 0.2, 500), (900, 1, 900)]
)
def test_a_small_dataset_keeps_enough_photos_to_choose_from(count, share, kept):
    rows = most_typical(torch.rand(count), F.normalize(torch.randn(count, 4)), share).tolist()
    assert rows == sorted(set(rows)) and len(rows) == kept


def test_a_bank_has_the_codes_and_the_captions_of_its_typical_photos(monkeypatch):
    monkeypatch.setattr(code_bank, "FEWEST_TYPICAL", 1)
    monkeypatch.setattr(code_bank, "NEIGHBOURS", 1)
    module = prepared(*CODED, "model.typical_share=0.25")[0]
    training, bank = module.datasets["train"], module.pipeline.code_bank
    rows = torch.cdist(bank.codes[:, 0], training.codes[:, 0]).argmin(1).tolist()
    assert set(rows) == set(training.typicality.topk(8).indices.tolist())
    own = [training.sentences[training.starts[n] : training.starts[n + 1]].float() for n in rows]
    torch.testing.assert_close(bank.sentences, F.normalize(torch.stack([x.mean(0) for x in own])))
    module.on_train_start()
    assert module.pipeline.code_bank.codes.equal(bank.codes)


def test_a_checkpoint_keeps_its_axes_and_its_bank(coded_run):
    file = coded_run / "checkpoints/last.ckpt"
    restored = DFGANCBAM.load_from_checkpoint(file, map_location="cpu")
    assert restored.photo_encoder.axes.any()
    assert restored.pipeline.code_bank.codes.equal(tuwen.load(coded_run, "cpu").code_bank.codes)


def test_a_prompt_gets_the_codes_of_photos_like_it_on_either_side():
    numbers, topics = torch.arange(200.0).view(100, 2, 1), torch.zeros(100, 2)
    topics[:, 0], own = 1, [3, 20, 41, 55, 70, 88]
    topics[own] = torch.tensor([0.0, 1])
    noise = torch.randn(500, 5)
    noise[:2, 1:3] = torch.tensor([[9.0], [-9.0]])
    steered = CodeBank(numbers, topics).steer(torch.tensor([[0.0, 2]] * 500), noise)
    chosen = ((steered[:, 0] - JITTER * noise[:, 0]) / KEPT).round()
    assert chosen.unique().tolist() == numbers[own].flatten().tolist()
    assert steered[:, 1:].equal(noise[:, 1:])


def test_a_code_is_shifted_to_what_the_prompt_says():
    """The first number of these codes follows the captions, and the second does not."""
    order = torch.randperm(200)
    angles, other = torch.linspace(0, 6.2, 200)[order], torch.tensor([1.0, -1]).repeat(100)[order]
    captions = torch.stack([angles.cos(), angles.sin()], dim=1)
    bank = CodeBank(torch.stack([10 * angles.sin(), other], dim=1)[:, None], captions)
    noise = F.pad(torch.randn(300, 2), (2, 0))
    found = bank.steer(torch.tensor([[3.0, 0]] * 300), noise)[:, :2] / KEPT
    assert found[:, 0].abs().max() < 0.3  # the photos' own go up to 2.1
    assert found[:, 1].abs().sub(1).abs().max() < 0.01 and found[:, 1].std() > 0.5


def test_the_redrawing_loss_compares_directions_of_three_stages_and_colours():
    real, photos = [torch.randn(2, 4, 3, 3) for _ in range(4)], torch.rand(2, 3, 32, 32)
    same = [3 * real[0], *real[1:3], -real[3]]
    assert redrawing_loss(same, real, photos, photos, False) == pytest.approx(0, abs=1e-5)
    opposite = [-x for x in real]
    assert redrawing_loss(opposite, real, photos + 0.25, photos, False) == pytest.approx(12.5)
    assert redrawing_loss(opposite + same, 2 * real, photos, photos, False) == pytest.approx(12)
    assert thumbnails(photos).shape == (2, 3, 8, 8)


def test_a_semantic_code_adds_what_the_last_stage_sees_wherever_it_is():
    real, photos = [torch.randn(2, 4, 3, 3) for _ in range(4)], torch.rand(2, 3, 32, 32)
    moved, other = [*real[:3], real[3].roll(1, 3)], [*real[:3], -real[3]]
    assert redrawing_loss(moved, real, photos, photos, True) == pytest.approx(0, abs=1e-5)
    assert redrawing_loss(other, real, photos, photos, True) == pytest.approx(4)


def test_a_photo_and_its_picture_get_the_same_augmentation(module, monkeypatch):
    part = MicroBatch(1, *module.datasets["train"].collate(range(8)))
    monkeypatch.setattr(module, "augment", [*AUGMENTATIONS])
    monkeypatch.setattr(module.generator, "forward", lambda *_: (part.photos, 0))
    first, second = module._draw(part), module._draw(part)
    torch.testing.assert_close(first.views, first.real)
    assert not first.real[0].equal(second.real[0])


def test_the_penalty_of_a_projected_discriminator_reaches_its_heads():
    network = ProjectedDiscriminator(8, 32, 4, "test_resnet", pretrained=False).eval()
    losses, sentences = ProjectedLosses(network, 0), torch.randn(1, 8, requires_grad=True)
    real = [view.requires_grad_() for view in losses.views(torch.rand(1, 3, 32, 32))]
    gradients = torch.autograd.grad(losses.generator_loss(real, sentences), [sentences, *real])
    penalty = losses.penalty(real, sentences)
    norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
    assert penalty.item() == pytest.approx(2 * norm.item() ** 6, rel=1e-3)
    penalty.backward()
    assert all(any(p.grad.any() for p in head.body[0].parameters()) for head in network.heads)


def test_a_stored_painter_draws_from_its_codes(coded_run):
    painter, prompts = tuwen.load(coded_run, "cpu"), ["a red circle", "a blue square"]
    assert painter.code_bank.codes.shape[1:] == (1, 6 + 3)  # the demo's photos are not mirrored
    first, _, last = painter.pictures(prompts, seed=3, steps=3)
    assert [first.tobytes(), last.tobytes()] == [
        painter.draw(prompt, seed=3)[0].tobytes() for prompt in prompts
    ]
    painter.code_bank = None
    assert painter.draw(prompts[0], seed=3)[0].tobytes() != first.tobytes()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("crop_room=1.2", "whole photo"),
        ("model.noise_size=7", "at least 8"),
        ("model.mirror=true", "decides its side"),
        ("model.discriminator=one_way", "matching_weight=0 and model.code_size=0"),
        ("model.code_size=40 model.noise_size=64", "32 training photos are too few"),
        ("model.semantic_code_size=40 model.noise_size=64", "and 40 semantic ones"),
        ("model.semantic_code_size=9", "at least 17"),
        ("model.semantic_code_size=200 model.noise_size=256", "semantic_code_size to 96"),
        ("model.semantic_code_size=-1", "semantic_code_size"),
        ("model.code_size=-1", "code_size"),
        ("model.redrawing_weight=-1", "negative"),
        ("model.typical_share=0", "above 0"),
    ],
)
def test_a_setting_that_codes_cannot_have_is_refused(setting, cause):
    with pytest.raises(UserError, match=cause):
        prepared(*CODED, *setting.split())


@pytest.mark.slow
def test_an_export_chooses_the_same_codes(coded_run, tmp_path):
    exported = standalone.Painter(export_model(coded_run, tmp_path / "out"))
    for seed, picture in enumerate(tuwen.load(coded_run, "cpu").draw("a red circle", count=20)):
        found = np.asarray(exported.draw("a red circle", seed), int)
        assert np.abs(found - np.asarray(picture)).max() <= 2


@pytest.mark.slow
def test_a_painter_learns_to_redraw_its_photos(tmp_path):
    taught, untaught = (
        final_loss(tmp_path, "redrawing", weight, *CODED, "trainer.max_epochs=12")
        for weight in (50, 0)
    )
    assert taught < 0.9 * untaught
