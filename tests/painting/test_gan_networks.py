import math

import pytest
import torch
from torch.nn import functional as F

from tuwen import UserError
from tuwen.painting.damsm import matching_loss, word_scores
from tuwen.painting.diff_augment import AUGMENTATIONS, diff_augment
from tuwen.painting.losses import hinge_loss
from tuwen.painting.networks.cbam import CBAM
from tuwen.painting.networks.conditioning import ConditioningAugmentation
from tuwen.painting.networks.deep_fusion import UpBlock
from tuwen.painting.networks.discriminator import Discriminator
from tuwen.painting.networks.generator import Generator
from tuwen.painting.networks.text_encoders import LSTMTextEncoder
from tuwen.painting.penalty import gradient_penalty, one_way_penalty


def shaken(module):
    """Affine layers start as the identity, which would hide the text."""
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


@pytest.mark.parametrize(("size", "blocks"), [(32, 4), (64, 5), (128, 6), (256, 7)])
def test_every_size_is_drawn_and_judged(size, blocks):
    generator, discriminator = Generator(6, size, width=2), Discriminator(6, size, width=2)
    sentences = torch.randn(2, 6)
    pictures, _ = generator(sentences, torch.randn(2, 200))
    assert pictures.shape == (2, 3, size, size) and pictures.abs().max() <= 1
    assert (len(generator.blocks), len(discriminator.trunk) - 1) == (blocks, blocks - 1)
    assert discriminator(pictures, sentences).shape == (2,)


def test_another_size_is_refused():
    with pytest.raises(UserError, match="32, 64, 128 or 256"):
        Generator(6, 100)


@pytest.mark.parametrize("augmentation", [True, False])
def test_text_and_noise_reach_the_picture_and_epsilon_only_with_augmentation(augmentation):
    generator = shaken(Generator(6, 32, 4, 5, 7, conditioning_augmentation=augmentation))
    sentences, noise = (torch.randn(1, n, requires_grad=True) for n in (6, 12))
    pictures, kl = generator(sentences, noise)
    pictures.sum().backward()
    assert sentences.grad.any() and noise.grad[:, :5].any()
    assert bool(noise.grad[:, 5:].any()) == bool(kl > 0) == augmentation


def test_conditioning_augmentation_draws_from_its_gaussian():
    augment = ConditioningAugmentation(1, 2)
    augment.gaussian.bias.data = torch.tensor([1.0, -2.0, 0.0, math.log(4)])
    c, kl = augment(torch.zeros(1, 1), torch.ones(1, 2))
    normal = torch.distributions.Normal
    exact = torch.distributions.kl_divergence(
        normal(*torch.tensor([[1, -2], [1.0, 2]])), normal(0, 1)
    )
    torch.testing.assert_close((c, kl), (torch.tensor([[2.0, 0.0]]), exact.mean()))


def test_cbam_is_equations_10_to_12():
    cbam, x = CBAM(8), torch.randn(2, 8, 9, 5)
    channel = (cbam.mlp(x.mean((2, 3))) + cbam.mlp(x.amax((2, 3)))).sigmoid()
    refined = x * channel[:, :, None, None]
    spatial = cbam.spatial(torch.stack([refined.mean(1), refined.amax(1)], 1)).sigmoid()
    torch.testing.assert_close(cbam(x), refined * spatial)
    assert cbam.spatial.kernel_size == (7, 7)


@pytest.mark.parametrize("residual", [True, False])
def test_only_with_its_skip_does_a_shut_cbam_let_the_generator_learn(residual):
    generator = Generator(6, 32, width=4, cbam_residual=residual)
    torch.nn.init.constant_(generator.cbam.spatial.bias, -300)
    generator(torch.randn(2, 6), torch.randn(2, 200))[0].sum().backward()
    assert generator.start.weight.grad.any() == residual


def test_an_up_block_equals_one_that_doubles_first():
    block, x, c = shaken(UpBlock(3, 4, 2, doubles=True)), torch.randn(2, 4, 4, 4), torch.randn(2, 3)
    quick, block.doubles = block(x, c), False
    torch.testing.assert_close(quick, block(F.interpolate(x, scale_factor=2), c))


def test_the_hinge_halves_fake_and_mismatched_pairs():
    matched, fake, mismatched = torch.tensor([[2.0, 0], [-3, 1], [0, 0]])
    assert hinge_loss(matched, fake, mismatched) == 0.5 + (1 + 1) / 2
    assert hinge_loss(matched, fake, mismatched[:0]) == 0.5 + 1 / 2


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
def test_a_gradient_norm_of_10_costs_two_million_in_every_precision(precision):
    weights = torch.tensor([[6.0, 8.0]], requires_grad=True)  # by picture, and by sentence

    def discriminator(photos, sentences):
        return F.linear(torch.cat([photos.flatten(1), sentences], 1), weights)

    with torch.autocast("cpu", precision, enabled=precision != torch.float32):
        photos, sentences = torch.ones(3, 1, 1, 1, dtype=precision), torch.ones(3, 1)
        penalty = gradient_penalty(discriminator, photos, sentences)
    penalty.backward()
    assert penalty == 2_000_000
    torch.testing.assert_close(weights.grad, 12 * 10**4 * weights.detach())


@pytest.mark.parametrize("gates", [True, False])
@pytest.mark.parametrize(
    ("precision", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1), (torch.float16, 1e-4)]
)
def test_the_transposed_network_gives_autograds_penalty_and_gradient(gates, precision, error):
    discriminator, found = shaken(Discriminator(6, 64, width=2, gates=gates)), []
    pair = torch.randn(3, 3, 64, 64), torch.randn(3, 6)
    learning = [p for name, p in discriminator.named_parameters() if "bias" not in name]
    for penalty in (gradient_penalty, one_way_penalty):
        with torch.autocast("cpu", precision, enabled=precision != torch.float32):
            value = penalty(discriminator, *pair)
        found.append(
            (value, torch.cat([g.flatten() for g in torch.autograd.grad(value, learning)]))
        )
    for plain, quick in zip(*found, strict=True):
        assert (quick - plain).norm() < error * plain.norm()


def test_gated_networks_start_as_their_shortcuts_and_their_gates_learn():
    generator, discriminator = Generator(6, 32, 4, gates=True), Discriminator(6, 32, 4, gates=True)
    sentences = torch.randn(2, 6)
    discriminator(generator(sentences, torch.randn(2, 200))[0], sentences).sum().backward()
    for block in generator.blocks:
        assert block.gate.gamma.grad and not block.conv2.weight.grad.any()
    for block in discriminator.trunk[1:]:
        assert block.gate.gamma.grad and not block.residual[0].weight.grad.any()


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_augmentation_varies_by_picture_and_passes_gradients(name):
    picture = torch.rand(1, 3, 32, 32, requires_grad=True)
    changed = diff_augment(picture.expand(6, -1, -1, -1), [name])
    changed.square().sum().backward()
    assert changed.shape == (6, 3, 32, 32) and picture.grad.any()
    assert len(changed.flatten(1).unique(dim=0)) > 3


def test_word_scores_are_attngans_and_ignore_padding():
    regions, words, lengths = torch.randn(2, 4, 5), torch.randn(3, 3, 5), [3, 1, 2]

    def plainly(photo, sentence):
        attention = (4 * (photo @ sentence.T).softmax(1)).softmax(0)
        return (5 * F.cosine_similarity(attention.T @ photo, sentence)).logsumexp(0)

    expected = [[plainly(p, s[:n]) for s, n in zip(words, lengths, strict=True)] for p in regions]
    is_word = torch.arange(3) < torch.tensor(lengths)[:, None]
    torch.testing.assert_close(word_scores(regions, words, is_word), torch.tensor(expected))


def test_photos_of_one_class_are_not_each_others_negatives():
    scores = torch.tensor([[9.0, 9, 0], [9, 9, 0], [0, 0, 9]])
    assert matching_loss(scores, torch.tensor([0, 0, 1])) == 0
    assert matching_loss(scores, torch.arange(3)) == pytest.approx(4 / 3 * math.log(2))


def test_a_sentence_does_not_depend_on_its_batch():
    encoder = LSTMTextEncoder(["a", "red", "bird"], "english", word_size=4, size=6).eval()
    together = encoder.encode(["A bird.", "a red red bird", "!"])
    torch.testing.assert_close(together[:1], encoder.encode(["a bird"]))
    assert together.isfinite().all()
