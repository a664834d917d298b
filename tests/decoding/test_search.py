import itertools
from collections import Counter

import pytest
import torch
from helpers import compose

from tuwen import UserError
from tuwen.decoding.constraints import sampling_distribution
from tuwen.decoding.decoder import Decoder, Step
from tuwen.decoding.hypotheses import Hypothesis, by_consensus
from tuwen.decoding.search import Search
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import END, START, Vocabulary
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
        {"groups": 2},
        {"must_exclude": "dog,cat"},
        {"consensus": 5},
        {"sample": True, "consensus": 1},
        {"sample": True, "must_include": "a"},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=list(settings)[-1]):
        Search(**settings)


def steered(decoder, words="abc", tokenizer="english", **settings):
    search, vocabulary = Search(**settings), Vocabulary(words)
    steering = search.steering(vocabulary, Tokenizer(tokenizer))
    found = search(decoder, decoder.features, None, steering)
    return [["".join(vocabulary.decode(h.words)) for h in hypotheses] for hypotheses in found]


STEERINGS = [
    ({"must_include": "c"}, lambda text: "c" in text),
    ({"must_include": ["A b", "a c"]}, lambda text: "ab" in text and "ac" in text),
    ({"must_include": ["a b a"]}, lambda text: "aba" in text),
    ({"must_include": ["a a b"], "begin_with": "a a a"}, lambda t: t[:3] == "aaa" and "aab" in t),
    ({"must_exclude": ["a", "b c", "zebra"]}, lambda text: "a" not in text and "bc" not in text),
    ({"begin_with": "b b", "must_exclude": "c"}, lambda t: t[:2] == "bb" and "c" not in t),
]


@pytest.mark.parametrize(("settings", "holds"), STEERINGS)
def test_a_wide_steered_beam_finds_the_best_captions_that_obey(settings, holds):
    decoder = Trigrams()
    every = ("".join(w) for n in range(1, 6) for w in itertools.product("abc", repeat=n))
    allowed = {text: Vocabulary("abc").encode(text) for text in filter(holds, every)}
    for photo, found in enumerate(
        steered(decoder, beam_size=99, max_length=5, n_best=3, **settings)
    ):
        ranked = sorted(allowed, key=lambda text: -decoder.log_probability(photo, allowed[text]))
        assert found == ranked[:3]


@pytest.mark.parametrize("end_bias", [-60, 60])
@pytest.mark.parametrize(("settings", "holds"), STEERINGS)
def test_a_beam_of_one_obeys_too(settings, holds, end_bias):
    found = steered(Trigrams(30, end_bias), beam_size=1, max_length=6, **settings)
    assert all(holds(text) for (text,) in found)


def test_samples_obey_and_a_beginning_may_repeat_itself():
    settings = {"begin_with": "a a", "must_exclude": "b", "no_repeat_ngram": 1}
    found = steered(Trigrams(), sample=True, temperature=9, n_best=20, **settings)
    assert {text for texts in found for text in texts} == {"aa", "aac"}


@pytest.mark.parametrize("banned", ["黑狗", "只黑", "狗黑狗黑"])
def test_excluded_chinese_is_absent_however_it_is_cut(banned):
    words = ["只", "黑狗", "狗黑"]
    every = {"".join(w) for n in (1, 2, 3) for w in itertools.product(words, repeat=n)}
    settings = {"beam_size": 99, "n_best": 99, "max_length": 3, "must_exclude": banned}
    (found,) = steered(Trigrams(1), words, "char", **settings)
    assert set(found) == {text for text in every if banned not in text} != every


def test_wanted_chinese_is_cut_into_the_models_own_words():
    found = steered(Trigrams(), ["只", "黑狗", "一"], "char", begin_with="一只黑狗")
    assert all(text.startswith("一只黑狗") for (text,) in found)


@pytest.mark.parametrize("typed", ["[狗,red ball]", "[狗，red ball]", "['狗', 'red ball']"])
def test_a_list_of_words_needs_no_quotes(typed):
    assert compose(f"search.must_exclude={typed}").search.must_exclude == ["狗", "red ball"]


def test_an_excluded_chinese_word_is_in_no_longer_word():
    decoder, words = Trigrams(end_bias=-60), ["狗", "小狗", "猫"]
    found = steered(decoder, words, "char", max_length=2, n_best=3, must_exclude="狗")
    assert [sorted(texts) for texts in found] == [["猫", "猫猫"]] * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"must_include": "aa"}, "cannot write 'aa'.* Did you mean a"),
        ({"begin_with": "?"}, "holds no word"),
        ({"begin_with": "a b", "must_exclude": "b"}, "forbids what"),
        ({"must_include": ["a", "b"], "max_length": 1}, "more words than max_length"),
        ({"must_include": "a " * 21, "max_length": 30}, "may have 20 words"),
        ({"begin_with": "a", "must_include": "b", "max_length": 1}, "No caption meets"),
        ({"must_exclude": list("abc"), "sample": True}, "No caption meets"),
    ],
)
def test_impossible_steering_is_explained(settings, message):
    with pytest.raises(UserError, match=message):
        steered(Trigrams(), **settings)


def test_groups_of_beams_differ_and_keep_the_models_own_scores():
    decoder = Trigrams(photos=20)
    greedy = Search(1, 6)(decoder, decoder.features)
    assert Search(3, 6, n_best=3, groups=3, diversity=0)(decoder, decoder.features) == [
        [best._replace(score=pytest.approx(best.score))] for (best,) in greedy
    ]
    found = Search(3, 6, n_best=3, groups=3, diversity=99)(decoder, decoder.features)
    for photo, hypotheses in enumerate(found):
        assert {h.words[0] for h in hypotheses} == {4, 5, 6}
        assert greedy[photo][0].words in [h.words for h in hypotheses]
        scores = [decoder.log_probability(photo, h.words) for h in hypotheses]
        assert [h.score for h in hypotheses] == pytest.approx(sorted(scores)[::-1], abs=1e-4)


def test_consensus_prefers_the_typical_to_the_likeliest():
    texts = [[9], [4, 5, 8], [4, 5, 6], [8, 5, 6], [7, 5, 6], [7, 5, 6]]
    samples = [Hypothesis(words, -rank) for rank, words in enumerate(texts)]
    assert [h.words for h in by_consensus(samples, 2)] == [[7, 5, 6], [4, 5, 6]]

    decoder = Trigrams()
    drawn, chosen = (
        Search(sample=True, **how)(decoder, decoder.features, torch.Generator().manual_seed(0))
        for how in ({"n_best": 9}, {"consensus": 9})
    )
    assert chosen == [by_consensus(samples, 1) for samples in drawn] != [s[:1] for s in drawn]


@pytest.mark.parametrize("sample", [False, True])
def test_a_caption_is_cut_only_if_it_would_have_gone_on(sample):
    for end_bias, is_cut in ((-60, True), (60, False)):
        decoder = Trigrams(end_bias=end_bias)
        found = Search(max_length=1, n_best=2, sample=sample)(decoder, decoder.features)
        assert {(len(h.words), h.is_cut) for each in found for h in each} == {(1, is_cut)}


def test_a_repetition_penalty_puts_unused_words_first():
    decoder = Trigrams(photos=20, end_bias=-60)
    for penalty, are_distinct in ((1.0, False), (1e9, True)):
        found = Search(1, 3, repetition_penalty=penalty)(decoder, decoder.features)
        assert all(len(set(best.words)) == 3 for (best,) in found) == are_distinct
