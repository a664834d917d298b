import itertools
from collections import Counter

import pytest
import torch

from tuwen import UserError
from tuwen.decoding.constraints import sampling_distribution
from tuwen.decoding.search import Search
from tuwen.networks.decoder import Decoder, Step
from tuwen.text.vocabulary import END, START
from tuwen.vision.features import Features

SIZE = 7  # four special tokens and three words


class Trigrams(Decoder):
    """A table for each photo, so that every caption's probability can be worked out."""

    def __init__(self, photos=4, end_bias=0.0):
        super().__init__()
        self.table = 2 * torch.randn(photos, SIZE, SIZE, SIZE)
        self.table[..., END] += end_bias
        self.features = Features(torch.arange(photos)[:, None].float(), torch.zeros(photos, 1, 1))

    def prepare(self, features):
        return {"photo": features.vector[:, 0].long()}

    def forward(self, memory, words):
        raise AssertionError("search only steps")

    def start(self, memory):
        return {"before": torch.zeros_like(memory["photo"])}

    def step(self, memory, state, words):
        return Step(self.table[memory["photo"], state["before"], words], {"before": words})

    def log_probability(self, photo, words):
        path = [0, START, *words, END]
        steps = zip(path, path[1:], path[2:], strict=False)
        return sum(self.table[photo, a, b].log_softmax(0)[c].item() for a, b, c in steps)


@pytest.mark.parametrize("penalty", [0.0, 0.7, 2.0])
def test_a_wide_beam_finds_the_best_captions(penalty):
    decoder = Trigrams()
    every = [list(w) for n in range(1, 5) for w in itertools.product(range(4, SIZE), repeat=n)]
    found = Search(200, 4, penalty, n_best=5)(decoder, decoder.features)
    for photo, hypotheses in enumerate(found):
        scored = [(decoder.log_probability(photo, w) / (len(w) + 1) ** penalty, w) for w in every]
        scores, captions = zip(*sorted(scored, reverse=True)[:5], strict=True)
        assert tuple(h.words for h in hypotheses) == captions
        assert [h.score for h in hypotheses] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize(
    "search",
    [Search(1, 9), Search(1, 9, length_penalty=2.0), Search(max_length=9, sample=True, top_k=1)],
)
def test_beam_1_and_top_1_are_greedy(search):
    decoder = Trigrams(photos=20)
    for photo, (best,) in enumerate(search(decoder, decoder.features)):
        path = [0, START]
        while len(path) < 2 + 9:
            allowed = [4, 5, 6] + [END] * (len(path) > 2)
            word = allowed[decoder.table[photo, path[-2], path[-1], allowed].argmax()]
            if word == END:
                break
            path.append(word)
        assert best.words == path[2:]


@pytest.mark.parametrize("sample", [False, True])
def test_when_no_beam_ends_the_caption_is_at_the_limit(sample):
    decoder = Trigrams(end_bias=-60)
    for hypotheses in Search(3, 12, n_best=3, sample=sample)(decoder, decoder.features):
        assert [len(h.words) for h in hypotheses] == [12] * 3
        assert min(word for h in hypotheses for word in h.words) >= 4


def test_a_caption_is_never_empty():
    decoder = Trigrams(end_bias=60)
    assert [len(best.words) for (best,) in Search()(decoder, decoder.features)] == [1] * 4


@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_no_ngram_repeats(n, sample):
    decoder = Trigrams(end_bias=-60)
    search = Search(2, 40, 10.0, no_repeat_ngram=n, sample=sample)
    for (best,) in search(decoder, decoder.features):
        ngrams = [tuple(best.words[i : i + n]) for i in range(len(best.words) - n + 1)]
        assert 3 <= len(ngrams) == len(set(ngrams))


def test_samples_follow_the_model_and_the_seed():
    decoder, search = (
        Trigrams(photos=1),
        Search(max_length=1, n_best=1000, sample=True, temperature=3),
    )
    first, again = (
        search(decoder, decoder.features, torch.Generator().manual_seed(0)) for _ in "12"
    )
    assert first == again
    counts = Counter(h.words[0] for h in first[0])
    expected = (decoder.table[0, 0, START, 4:] / 3).softmax(0).tolist()
    assert [counts[word] / 1000 for word in (4, 5, 6)] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("top_k", "top_p", "expected"),
    [
        (2, 1.0, [0, 0.625, 0.375]),
        (0, 0.6, [0, 0.625, 0.375]),
        (0, 0.01, [0, 1, 0]),
        (9, 1.0, [0.2, 0.5, 0.3]),
    ],
)
def test_top_k_and_top_p(top_k, top_p, expected):
    found = sampling_distribution(torch.tensor([[0.2, 0.5, 0.3]]).log(), 1.0, top_k, top_p)
    assert found[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"beam_size": 0},
        {"beam_size": 10**6},
        {"n_best": 4},
        {"top_k": 5},
        {"sample": True, "top_p": 0},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=list(settings)[-1]):
        Search(**settings)
