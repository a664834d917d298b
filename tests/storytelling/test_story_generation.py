import pytest
import torch
from test_story_network import CAT, DOG, TOKENS, storyteller

from tuwen.storytelling.generation import cut_sentences
from tuwen.storytelling.scene import Scene
from tuwen.vision.vectors import Vectors


def test_the_sentences_that_reach_the_limit_are_cut():
    assert cut_sentences([5, 5, 5, 9, 5, 9, 5, 5, 5, 9, 2, 1], 9, 3) == [True, False, True]


@pytest.mark.parametrize(("bias", "cut"), [(-99, [0, 1, 2, 3]), (99, None)])
def test_a_story_told_in_parts_marks_its_cut_sentences(bias, cut):
    teller = storyteller("none")
    teller.network.bart.final_logits_bias[0, TOKENS.separator] = bias
    (story,) = teller.narrate([[DOG, CAT, DOG, CAT]], Vectors({}))
    assert story.to_json("id", []).get("cut") == cut


def test_stories_with_no_concepts_have_their_own_samples_in_any_batch():
    teller, sequences = storyteller("global", sample=True), [[Scene(key)] for key in "abcd"]
    vectors = Vectors(dict.fromkeys("abcd", torch.ones(6)))
    together = [story.text for story in teller.narrate(sequences, vectors)]
    assert together == [teller.narrate([each], vectors)[0].text for each in sequences]
    assert len(set(together)) == 4
