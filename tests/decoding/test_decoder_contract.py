"""Every decoder, in every form, is held to the one contract."""

import pytest
import torch

from examples.own_project.gru import GRUDecoder
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.dual_attention import DualAttentionDecoder
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.decoding.contract import require_contract
from tuwen.decoding.decoder import select
from tuwen.decoding.search import Search
from tuwen.text.vocabulary import PAD, START
from tuwen.vision.features import Features, FeatureShape, RegionSetShape

WORDS, SHAPE = 17, FeatureShape(vector_size=10, regions=9, region_size=6)
SMALL = {
    GRUDecoder: {"hidden_size": 16},
    DeepNICDecoder: {"depth": 3, "hidden_size": 16, "word_size": 8},
    DualAttentionDecoder: {
        "hidden_size": 16,
        "word_size": 8,
        "attention_size": 5,
        "channel_size": 4,
    },
    TransformerDecoder: {
        "depth": 2,
        "encoder_depth": 1,
        "heads": 2,
        "hidden_size": 16,
        "feedforward_size": 8,
        "max_distance": 3,
    },
}
NO_ATTENTION = {"channel_attention": False, "spatial_attention": False, "sentinel": False}
FORMS = [
    *((DeepNICDecoder, {"cell": cell}) for cell in ("indrnn", "lstm", "gru", "rnn")),
    (DeepNICDecoder, {"batch_norm": False, "word_size": None, "depth": 1}),
    (DeepNICDecoder, {"photo_every_step": True, "residual": True, "dropout": 0.2}),
    (DualAttentionDecoder, {}),
    *((DualAttentionDecoder, {switch: False}) for switch in (*NO_ATTENTION, "labels")),
    (DualAttentionDecoder, {**NO_ATTENTION, "labels": False, "photo_every_step": False}),
    (DualAttentionDecoder, {"output_reads_hidden": True}),
    *((TransformerDecoder, {"positions": kind}) for kind in ("none", "absolute", "relative")),
    *((TransformerDecoder, {"vba_layers": layers}) for layers in ("none", 1, "all")),
    (TransformerDecoder, {"norm_first": True, "global_token": True, "encoder_depth": 0}),
    (GRUDecoder, {}),
]


@pytest.fixture(params=FORMS, ids=lambda form: f"{form[0].__name__}{list(form[1].items())}")
def decoder(request, features, words):
    kind, settings = request.param
    decoder = kind(WORDS, SHAPE, **SMALL[kind] | settings)
    logits_of(decoder, features, words)  # moves batch norm's statistics off their start
    return decoder.eval()


@pytest.fixture
def features(seeded):
    return Features(torch.randn(3, 10), torch.randn(3, 9, 6), (torch.rand(3, WORDS) < 0.2).float())


@pytest.fixture
def words(seeded):
    words = torch.randint(4, WORDS, (5, 8))
    words[:, 0] = START
    return words.masked_fill(torch.arange(8) >= torch.tensor([3, 8, 1, 6, 8])[:, None], PAD)


OWNERS = torch.tensor([0, 0, 1, 2, 2])


def logits_of(decoder, features, words):
    logits = torch.zeros(*words.shape, WORDS)
    logits[words != PAD] = decoder(select(decoder.prepare(features), OWNERS), words).float()
    return logits


def test_it_keeps_the_contract(decoder):
    require_contract(decoder, WORDS, SHAPE, tolerance=1e-5)


def test_attention_is_a_distribution_over_the_regions(decoder, features, words):
    memory = select(decoder.prepare(features), OWNERS)
    state = decoder.start(memory)
    for column in words.T:
        _, state, attention, sentinel = decoder.step(memory, state, column)
        if attention is not None:
            assert attention.shape == (5, SHAPE.regions)
            torch.testing.assert_close(attention.sum(1), torch.ones(5))
        assert sentinel is None or ((sentinel > 0) & (sentinel < 1)).all()


def test_it_reads_the_words_and_the_photo(decoder, features, words):
    other_words = torch.where(words < 4, words, 4 + (words - 3) % (WORDS - 4))
    other_photos = features._replace(vector=3 * torch.randn(3, 10), grid=3 * torch.randn(3, 9, 6))
    before = logits_of(decoder, features, words)
    assert not torch.allclose(before, logits_of(decoder, features, other_words), atol=1e-4)
    assert not torch.allclose(before, logits_of(decoder, other_photos, words), atol=1e-5)


def test_padding_changes_nothing_in_training(decoder, features, words):
    decoder.train()
    results = []
    for padded in (words, torch.nn.functional.pad(words, (0, 5), value=PAD)):
        torch.manual_seed(1)
        results.append(logits_of(decoder, features, padded)[:, :8])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_every_weight_gets_a_gradient(decoder, features, words, mixed):
    """Distributed training stops at a weight that the loss does not reach."""
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        loss = logits_of(decoder.train(), features, words).square().mean()
    loss.backward()
    weights = decoder.named_parameters()
    assert [name for name, p in weights if p.grad is None or not p.grad.isfinite().all()] == []


def test_a_photo_has_one_caption_alone_or_in_a_batch(decoder, features):
    search = Search(beam_size=3, max_length=6, length_penalty=1.0)
    together = search(decoder, features)
    for photo in range(3):
        (alone,) = search(decoder, Features(*(part[[photo]] for part in features)))
        assert alone[0].words == together[photo][0].words


def test_settings_are_recorded_however_the_constructor_takes_them():
    class Forwarding(GRUDecoder):
        def __init__(self, *sizes, extra=1, **settings):
            super().__init__(*sizes, **settings)

    class Renamed(GRUDecoder):
        def __init__(self, words, features, hidden_size=4):
            super().__init__(words, features, hidden_size)

    assert Forwarding(WORDS, SHAPE, hidden_size=3).settings == {"extra": 1, "hidden_size": 3}
    assert Renamed(WORDS, SHAPE).settings == {"hidden_size": 4}
    assert GRUDecoder(WORDS, shape=SHAPE, hidden_size=3).settings == {"hidden_size": 3}


@pytest.mark.parametrize(("kind", "settings"), FORMS)
def test_a_set_of_regions_has_no_order_and_its_padding_is_unseen(kind, settings, features, words):
    decoder = kind(WORDS, RegionSetShape(*SHAPE), **SMALL[kind] | settings).eval()
    require_contract(decoder, WORDS, RegionSetShape(*SHAPE))
    few = features._replace(grid=features.grid[:, :4])
    padded = torch.nn.functional.pad(few.grid, (0, 0, 0, 5))[:, torch.randperm(9)]
    many = few._replace(grid=padded)
    torch.testing.assert_close(logits_of(decoder, few, words), logits_of(decoder, many, words))
    search = Search(beam_size=3, max_length=6)
    assert [h[0].words for h in search(decoder, few)] == [h[0].words for h in search(decoder, many)]

    memory = decoder.prepare(many)
    attention = decoder.step(memory, decoder.start(memory), words[:3, 0]).attention
    assert attention is None or torch.equal(attention > 0, padded.any(2))
    logits_of(decoder.train(), many, words).square().mean().backward()
    assert all(p.grad.isfinite().all() for p in decoder.parameters())
