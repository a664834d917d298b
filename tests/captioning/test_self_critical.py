import itertools
import random

import pytest
import torch
from helpers import MODELS, checkpoint, read_history, read_json, run_training
from pycocoevalcap.cider.cider import Cider

from tuwen import UserError
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.dual_attention import DualAttentionDecoder
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.captioning.self_critical import SelfCritical
from tuwen.decoding.constraints import draw_words
from tuwen.metrics.cider_d import CiderD, padded
from tuwen.text.vocabulary import END, START, Vocabulary
from tuwen.vision.features import Features, FeatureShape


@pytest.mark.parametrize(("size", "words"), [(7, range(2, 7)), (60_000, range(59_980, 60_000))])
def test_the_reward_is_pycocoevalcaps_cider(size, words):
    chance = random.Random(0)

    def sentence():
        return chance.choices(words, k=chance.randint(1, 14))

    def text(numbers):
        return " ".join(map(str, numbers))

    corpus = [[sentence() for _ in range(chance.randint(1, 6))] for _ in range(1100)]
    written = [chance.choice([sentence(), found[0], found[0][1:] + found[-1]]) for found in corpus]
    expected = Cider().compute_score(
        {n: list(map(text, found)) for n, found in enumerate(corpus)},
        {n: [text(caption)] for n, caption in enumerate(written)},
    )[1]
    owners = torch.tensor([n for n, found in enumerate(corpus) for _ in found])
    references = padded([caption for found in corpus for caption in found])
    belongs = torch.arange(len(corpus))[:, None] == owners
    rewards = CiderD(size, corpus)(padded(written), references, belongs)
    assert rewards.tolist() == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_finished_sentence_earns_more_than_one_that_breaks_off():
    photos = [
        ["a dog runs with a ball", "a dog plays with a stick", "a dog runs", "a brown dog runs"],
        ["a man sits"],
        ["two cats sleep"],
    ]
    vocabulary = Vocabulary.from_sentences((c.split() for found in photos for c in found), 1)
    references = [[[START, *vocabulary.encode(c.split()), END] for c in found] for found in photos]
    critic = SelfCritical(references, len(vocabulary), max_length=9)
    texts = ["a dog runs with a", "a dog runs", "a dog runs with a ball"]
    written = [vocabulary.encode(text.split()) for text in texts]
    rest = torch.zeros(3), padded(references[0]), torch.zeros(4)
    broken, *finished = critic.reward(padded([[*words, END] for words in written]), *rest)
    assert broken < min(finished)

    blind = CiderD(len(vocabulary), [[c[1:-1] for c in found] for found in references])
    bare = padded([caption[1:-1] for caption in references[0]])
    broken, *finished = blind(padded(written), bare, torch.ones(3, 4, dtype=torch.bool))
    assert broken > min(finished)


@pytest.mark.parametrize(("baseline", "temperature"), [("mean", 1), ("greedy", 1), ("mean", 0.6)])
def test_the_gradient_is_that_of_the_expected_reward(baseline, temperature):
    decoder = DeepNICDecoder(6, FeatureShape(3, 1, 1), depth=1, hidden_size=4, dropout=0.5)
    features = Features(torch.randn(1, 3), torch.zeros(1, 1, 1))
    corpus = [[[START, 4, END]], [[START, 5, 5, END]], [[START, 5, 4, END]]]
    critic = SelfCritical(corpus, 6, 2, baseline, samples=1000, temperature=temperature)
    rest = padded(corpus[0]), torch.zeros(1)

    expected, memory = 0, decoder.eval().prepare(features)
    for first, second in itertools.product([4, 5], [END, 4, 5]):
        logits = decoder(memory, torch.tensor([[START, first]])) / temperature
        chance = logits[0, 4:].softmax(0)[first - 4]
        chance = chance * logits[1, [END, 4, 5]].softmax(0)[[END, 4, 5].index(second)]
        expected += chance * critic.reward(padded([[first, second]]), torch.zeros(1), *rest)[0]
    (exact,) = torch.autograd.grad(expected, decoder.output.bias)

    losses = [critic.loss(decoder.train(), features, *rest)[0] for _ in range(10)]
    (sampled,) = torch.autograd.grad(sum(losses) / 10, decoder.output.bias)
    assert decoder.training and exact.norm() > 0.3
    torch.testing.assert_close(-2 * sampled, exact, atol=0.05, rtol=0)  # two tokens in each caption


@pytest.mark.parametrize(
    ("experiment", "more"),
    [
        ("deep_nic", ["trainer.precision=bf16-mixed"]),
        ("transformer_vba_rpa", ["self_critical.baseline=greedy"]),
        ("chinese_caption_dual_att", ["self_critical.samples=10"]),
    ],
)
@pytest.mark.slow
def test_every_captioner_learns_from_its_reward(tmp_path, experiment, more):
    settings = [f"experiment={experiment}", *MODELS[experiment], "search.max_length=12"]
    settings += ["data.language=en", "text.tokenizer=english", "scoring.tokenizer=space"]
    run_training(tmp_path / "first", *settings, "trainer.max_epochs=3")
    objective = [f"init_from={tmp_path / 'first'}", "objective=self_critical", "optimizer.lr=0.002"]
    objective += ["scheduler.warmup_steps=0", "self_critical.samples=20"]
    run_training(tmp_path / "run", *settings, *objective, *more, "trainer.max_epochs=5")
    rewards = [float(row["train/reward"]) for row in read_history(tmp_path / "run")]
    assert rewards[-1] > 1.1 * rewards[0]
    assert "cider" in read_json(tmp_path / "run/metrics.json")["test"]


@pytest.mark.slow
def test_one_run_turns_from_cross_entropy_to_the_reward(tmp_path):
    settings = ["objective=self_critical", "self_critical.after_epochs=2", "trainer.max_epochs=4"]
    settings += ["self_critical.lr_scale=0.1", "optimizer.lr=0.004", "scheduler.warmup_steps=0"]
    run_training(tmp_path, *settings, "data.batch_size=16", "search.max_length=8")
    history = read_history(tmp_path)
    assert [bool(row["train/accuracy"]) for row in history] == [True, True, False, False]
    assert [bool(row["train/reward"]) for row in history] == [False, False, True, True]
    rates = [float(row["lr"]) for row in history]
    assert rates[0] > rates[1] and rates[2:] == pytest.approx([rate / 10 for rate in rates[:2]])
    moments = checkpoint(tmp_path)["optimizer_states"][0]["state"]
    assert moments[0]["step"] == int(history[-1]["step"]) / 2


@pytest.mark.parametrize("experiment", ["deep_nic", "transformer", "chinese_caption_dual_att"])
def test_every_weight_has_a_gradient_after_sampling_in_bfloat16(experiment):
    shape = FeatureShape(8, 4, 8)
    decoder = {
        "deep_nic": DeepNICDecoder(9, shape, depth=2, hidden_size=8),
        "transformer": TransformerDecoder(9, shape, depth=1, encoder_depth=1, hidden_size=8),
        "chinese_caption_dual_att": DualAttentionDecoder(9, shape, hidden_size=8),
    }[experiment]
    features = Features(
        torch.randn(1, 8).bfloat16(), torch.randn(1, 4, 8).bfloat16(), torch.ones(1, 9)
    )
    corpus = [[[START, 4, 5, END]], [[START, 6, END]]]
    critic = SelfCritical(corpus, 9, max_length=4, samples=30)
    with torch.autocast("cpu", torch.bfloat16):
        loss, _ = critic.loss(decoder, features, padded(corpus[0]), torch.zeros(1))
    loss.backward()
    assert [n for n, p in decoder.named_parameters() if p.requires_grad and p.grad is None] == []


def test_words_are_drawn_by_their_chances_and_never_with_none():
    probs = torch.tensor([0, 0.2, 0, 0.5, 0.3, 0]).expand(20_000, -1)
    shares = draw_words(3 * probs).bincount(minlength=6) / len(probs)
    torch.testing.assert_close(shares, probs[0], atol=0.01, rtol=0)
    assert shares[[0, 2, 5]].tolist() == [0, 0, 0]


def test_what_cannot_work_is_refused(tmp_path, english_run):
    start = f"init_from={english_run}"
    for settings, message in [
        ([], "add init_from"),
        ([start, "data.batch_unit=caption"], "all of a photo's captions"),
        ([start, "self_critical.samples=1"], "at least 2"),
        (["experiment=dfgan_cbam"], "for captioners"),
    ]:
        with pytest.raises(UserError, match=message):
            run_training(tmp_path / "run", "objective=self_critical", *settings)
    assert not (tmp_path / "run").exists()
