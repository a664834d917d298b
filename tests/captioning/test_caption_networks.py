"""Each fast layer against its equation, written out plainly."""

import itertools
import math

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from tuwen import UserError
from tuwen.captioning.networks import attention, dual_attention, relative_attention
from tuwen.captioning.networks.attention import sinusoids
from tuwen.captioning.networks.channel_attention import ChannelAttention
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.indrnn import IndRNN
from tuwen.captioning.networks.layouts import CaptionMajor
from tuwen.captioning.networks.relative_attention import RelativeSelfAttention
from tuwen.captioning.networks.spatial_attention import SpatialAttention
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.captioning.networks.vision_boosted_attention import (
    LARGEST_AFFINITY,
    VisionBoostedAttention,
    word_to_word,
)
from tuwen.vision.features import Features, FeatureShape, RegionSetShape

SHAPE = FeatureShape(10, 4, 6)
ONE_CAPTION = CaptionMajor(torch.ones(1, 6, dtype=torch.bool))


def test_indrnn_follows_its_recurrence():
    layer, sequences = IndRNN(3, 4), [torch.randn(5, 3), torch.randn(2, 3)]
    outputs = unpack_sequence(layer(pack_sequence(sequences))[0])
    for sequence, output in zip(sequences, outputs, strict=True):
        h = torch.zeros(4)
        for x, found in zip(sequence, output, strict=True):
            h = torch.relu(layer.input(x) + layer.u * h)
            torch.testing.assert_close(found, h)


def test_batch_norm_counts_real_tokens_only():
    decoder = DeepNICDecoder(9, SHAPE, depth=1, hidden_size=4)
    rows = []
    decoder.units[0].norm.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    memory = decoder.prepare(Features(torch.randn(2, 10), torch.randn(2, 4, 6)))
    decoder(memory, torch.tensor([[1, 5, 6, 7], [1, 0, 0, 0]]))
    assert rows == [2 + 5]  # two photos and five words


def test_channel_attention_follows_equation_5():
    layer, v, h = ChannelAttention(5, 3), torch.randn(1, 7), torch.randn(1, 5)
    b = [torch.tanh(layer.channel(v[:, [c]]) + layer.hidden(h)) for c in range(7)]
    beta = torch.cat([layer.score(each) for each in b], dim=1).softmax(1)
    torch.testing.assert_close(layer(v, h), 7 * beta)


def dual_decoder_and_features():
    decoder = dual_attention.DualAttentionDecoder(
        9, SHAPE, hidden_size=5, word_size=3, attention_size=4, channel_size=2, dropout=0.0
    )
    labels = torch.zeros(1, 9).index_fill(1, torch.tensor([5, 7]), 1)
    return decoder, Features(torch.randn(1, 10), torch.randn(1, 4, 6), labels)


def test_dual_attention_follows_equations_4_to_9():
    d, features = dual_decoder_and_features()
    vector, grid = features.vector[0], features.grid[0]

    def lstm(x, h, c):
        i, f, o, g = (d.input_gates(x) + d.hidden_gates(h)).chunk(4)
        c = i.sigmoid() * torch.tanh(g + d.photo_candidate(vector)) + f.sigmoid() * c
        return o.sigmoid() * c.tanh(), c

    labels = (d.embedding.weight[5] + d.embedding.weight[7]) / 2
    state = lstm(d.first_input(vector) + labels, d.first_state(labels), d.first_state(labels))
    x = d.embedding.weight[1]
    h, c = lstm(x, *state)
    regions = grid * d.channel(grid.mean(0)[None], h[None])
    s = d.sentinel_gate(torch.cat([x, h])).sigmoid() * c.tanh()
    keys = torch.cat([d.spatial.region_key(regions), d.spatial.sentinel_key(s)[None]])
    scores = d.spatial.score(torch.tanh(keys + d.spatial.query(h)))[:, 0]
    alpha, context = scores.softmax(0)[-1], d.spatial.context(scores[:-1].softmax(0) @ regions)
    expected = d.output(alpha * s + (1 - alpha) * context)
    torch.testing.assert_close(d(d.prepare(features), torch.tensor([[1]]))[0], expected)


def test_attention_in_pieces_gives_the_same_gradient(monkeypatch):
    decoder, features = dual_decoder_and_features()

    def gradient():
        logits = decoder(decoder.prepare(features), torch.tensor([[1, 4, 5, 6, 7]]))
        return torch.autograd.grad(logits.square().sum(), list(decoder.parameters()))

    whole = gradient()
    monkeypatch.setattr(dual_attention, "MAX_ATTENTION_NUMBERS", 2 * decoder.numbers_per_token)
    torch.testing.assert_close(gradient(), whole)


def test_rpa_follows_shaw_et_al():
    layer, x = RelativeSelfAttention(8, heads=2, max_distance=2), torch.randn(6, 8)
    q, k, v = layer.query_key_value(x).view(6, 3, 2, 4).unbind(1)
    z = torch.zeros(6, 2, 4)
    for i, head in itertools.product(range(6), range(2)):
        offsets = torch.tensor([min(i - j, 2) for j in range(i + 1)])
        e = (k[: i + 1, head] + layer.key_offsets(offsets)) @ q[i, head] / 2
        z[i, head] = e.softmax(0) @ (v[: i + 1, head] + layer.value_offsets(offsets))
    torch.testing.assert_close(layer(x, ONE_CAPTION, None)[0], layer.output(z.flatten(1)))


@pytest.mark.parametrize("scale", [1, 300])
def test_vba_normalises_anew_for_each_word(scale):
    layer, x, regions = (
        VisionBoostedAttention(8, 2),
        torch.randn(6, 8),
        scale * torch.randn(1, 3, 8),
    )
    q, v = layer.query_value(x).view(6, 2, 2, 4).unbind(1)
    k = layer.key(regions[0]).view(3, 2, 4)
    z = torch.zeros(6, 2, 4)
    for t, head, r in itertools.product(range(6), range(2), range(3)):
        a = q[:, head] @ k[:, head].T / 2
        z[t, head] += a[t].softmax(0)[r] * a[: t + 1, r].softmax(0) @ v[: t + 1, head]
    found = layer(x, ONE_CAPTION, layer.prepare(regions), None)[0]
    torch.testing.assert_close(found, layer.output(z.flatten(1)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("words", [1, 6])
@pytest.mark.parametrize("largest", [1, LARGEST_AFFINITY - 1, 2000])
def test_vbas_running_sum_has_the_values_and_gradients_of_its_softmax(monkeypatch, largest, words):
    affinity = largest * (2 * torch.rand(2, 2, 6, 3) - 1)
    affinity[0, 0, 0], affinity[0, 0, -1] = -largest, largest
    affinity.requires_grad_()

    def weights_and_gradient():
        weights = word_to_word(affinity[:, :, -words:].softmax(3), affinity)
        return weights, *torch.autograd.grad(weights.square().sum(), affinity)

    found = weights_and_gradient()
    monkeypatch.setattr(f"{word_to_word.__module__}.RUNNING_SUM_ON", set())
    torch.testing.assert_close(found, weights_and_gradient())


def test_sinusoids_alternate_sine_and_cosine():
    expected = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert sinusoids(torch.tensor([3]), 4)[0].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [("last", [4]), ("none", []), ([], []), ("all", [1, 2, 3, 4]), (2, [2]), ([1, 3], [1, 3])],
)
def test_vba_is_in_the_chosen_layers(chosen, expected):
    decoder = TransformerDecoder(9, SHAPE, vba_layers=chosen, hidden_size=8, feedforward_size=8)
    assert [n for n, layer in enumerate(decoder.layers, 1) if layer.vba] == expected


@pytest.mark.parametrize("chosen", [0, 5, [1, 9], "fourth", True])
def test_vba_in_a_layer_that_does_not_exist_is_refused(chosen):
    with pytest.raises(UserError, match="from 1 to 4"):
        TransformerDecoder(9, SHAPE, vba_layers=chosen, hidden_size=8, feedforward_size=8)


def test_regions_projected_once_give_the_attention_of_the_grid():
    layer, grid = SpatialAttention(6, 8, 5, sentinel=True), torch.randn(3, 4, 6)
    h, s = torch.randn(2, 3, 8)
    torch.testing.assert_close(layer(layer.prepare(grid), h, s), layer({"grid": grid}, h, s))


def test_fused_attention_equals_the_plain_one(monkeypatch):
    sizes = {"depth": 2, "encoder_depth": 0, "hidden_size": 16, "positions": "absolute"}
    decoder = TransformerDecoder(9, RegionSetShape(4, 3, 4), **sizes).eval()
    grid = torch.randn(2, 3, 4) * torch.tensor([[1, 1, 1], [1, 0, 0]])[:, :, None]
    memory, words = decoder.prepare(Features(grid.mean(1), grid)), torch.randint(4, 9, (2, 5))
    plain = decoder(memory, words)
    for module in (attention, relative_attention):
        monkeypatch.setattr(module, "FUSED_ON", {"cpu"})
    torch.testing.assert_close(decoder(memory, words), plain)
