"""What holds for any search settings."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_search import SIZE, Trigrams

from tuwen.decoding.search import Search
from tuwen.vision.features import Features

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 5),
    max_length=st.integers(1, 6),
    penalty=st.sampled_from([0.0, 0.7, 2.0]),
    no_repeat=st.integers(0, 3),
)
def test_any_search_is_ranked_and_sound_whatever_the_batch(
    seed, width, max_length, penalty, no_repeat
):
    torch.manual_seed(seed)
    decoder, search = Trigrams(), Search(width, max_length, penalty, width, no_repeat)
    for photo, found in enumerate(search(decoder, decoder.features)):
        alone = Features(torch.tensor([[float(photo)]]), torch.zeros(1, 1, 1))
        assert [h.words for h in found] == [h.words for h in search(decoder, alone)[0]]
        assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
        assert 0 < len({tuple(h.words) for h in found}) == len(found)
        for words, score, _ in found:
            assert 0 < len(words) <= max_length and set(words) <= set(range(4, SIZE))
            runs = list(zip(*(words[start:] for start in range(no_repeat)), strict=False))
            assert len(set(runs)) == len(runs)
            if len(words) < max_length:
                exact = decoder.log_probability(photo, words) / (len(words) + 1) ** penalty
                assert score == pytest.approx(exact, abs=1e-4)
