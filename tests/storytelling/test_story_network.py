from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from tuwen.decoding.search import Search
from tuwen.storytelling.bart_storyteller import BartStoryteller, expanded
from tuwen.storytelling.generation import PREFIX, generate_stories
from tuwen.storytelling.inputs import VISUAL, InputBuilder
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.networks.bart import StoryTokens
from tuwen.storytelling.networks.story import StoryNetwork
from tuwen.storytelling.scene import Region, Relation, Scene
from tuwen.vision.vectors import Vectors

TOKENS = StoryTokens.trained_on(["a dog ran on the grass .", "the cat sat ."] * 2)
REGIONS = [
    Region("dog", (0, 0, 0.5, 0.5)),
    Region("grass", (0, 0.5, 1, 1)),
    Region("sky", (0.5, 0, 1, 0.5)),
]
DOG = Scene("dog", REGIONS, [Relation(0, "on", 1)], ["dog"])
CAT = Scene("cat", REGIONS[:1], [], ["cat", "red ball"])
NOTHING = Scene("nothing")


def sizes(width, layers, heads, feedforward):
    each = {"layers": layers, "attention_heads": heads, "ffn_dim": feedforward}
    return {"d_model": width} | {
        f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in each.items()
    }


def storyteller(visual="graph", words=("dog", "cat", "grass"), **search):
    tiny = sizes(16, 1, 2, 16) | {"vocab_size": TOKENS.tokenizer.get_vocab_size(), "init_std": 0.3}
    parts = (None if visual == "none" else 6, 3 if visual == "graph" else None, words and 4)
    network = StoryNetwork(None, tiny, [], 3, *parts, concept_size=4, graph_size=8).eval()
    inputs = InputBuilder(TOKENS, visual, ["on", "by"], words and list(words))
    return BartStoryteller(None, None, inputs, network, {}, Search(**{"max_length": 4} | search))


@pytest.fixture
def vectors(seeded):
    return Vectors(
        {key: torch.randn(6) for s in (DOG, CAT, NOTHING) for key in [s.key, *s.region_keys]}
    )


def received(teller, vectors, *stories):
    return teller.network.embed(teller.build_inputs(stories, vectors))


def differ(a, b):
    return a.shape != b.shape or not torch.allclose(a, b, atol=1e-6)


@pytest.mark.parametrize(
    ("visual", "nodes", "reads"),
    [("graph", 3, {"region", "relation"}), ("global", 1, {"photo"}), ("none", 0, set())],
)
def test_each_visual_switch_changes_what_the_model_receives(vectors, visual, nodes, reads):
    teller = storyteller(visual)
    changes = {
        "photo": (DOG, Vectors(vectors.store | {"dog": torch.randn(6)})),
        "region": (DOG, Vectors(vectors.store | {DOG.region_keys[2]: torch.randn(6)})),
        "relation": (replace(DOG, relations=[Relation(0, "by", 1)]), vectors),
    }
    before = received(teller, vectors, [DOG])
    assert {
        k for k, (scene, v) in changes.items() if differ(before, received(teller, v, [scene]))
    } == reads
    assert (teller.build_inputs([[DOG]], vectors).kinds == VISUAL).sum() == nodes


@pytest.mark.parametrize("words", [("dog", "cat", "grass"), None])
def test_concepts_and_the_knowledge_graph_change_what_it_receives(vectors, words):
    teller, knowledge = storyteller("none", words), KnowledgeGraph([("dog", "on", "grass")])
    forms = [
        [DOG],
        [replace(DOG, concepts=["cat"])],
        expanded([DOG], knowledge),
        [replace(DOG, concepts=["dog", "grass"])],
    ]
    inputs = [received(teller, vectors, form) for form in forms]
    assert all(differ(a, b) for n, a in enumerate(inputs) for b in inputs[:n])


def test_shuffling_the_photos_changes_the_input_and_not_just_its_order(vectors):
    teller = storyteller()
    there, back = (received(teller, vectors, story) for story in ([DOG, CAT], [CAT, DOG]))
    assert there.shape == back.shape and differ(there.sum(1), back.sum(1))


def test_messages_follow_relations_both_ways_and_no_others(vectors):
    teller = storyteller()
    before = received(teller, vectors, [DOG])[0, 1:4]
    for moved, expected in (
        (0, [True, True, False]),
        (1, [True, True, False]),
        (2, [False, False, True]),
    ):
        after = received(
            teller, Vectors(vectors.store | {DOG.region_keys[moved]: torch.randn(6)}), [DOG]
        )
        assert [differ(a, b) for a, b in zip(before, after[0, 1:4], strict=True)] == expected


@pytest.mark.parametrize(
    "search",
    [{"beam_size": 1}, {"beam_size": 3, "no_repeat_ngram": 2}, {"sample": True, "top_k": 20}],
)
def test_a_sentence_for_each_photo_and_the_same_story_in_any_batch(vectors, search):
    teller = storyteller(**search)
    stories = [[DOG, NOTHING, CAT], [NOTHING], [CAT, DOG] * 5, [CAT, DOG]]
    together = teller.narrate(stories, vectors)
    assert [len(story.sentences) for story in together] == [3, 1, 10, 2]
    assert together == [teller.narrate([story], vectors)[0] for story in stories]


def test_a_storys_text_stays_text():
    sentences = ["a </s> dog <pad>", "一只狗 ."]
    assert TOKENS.decode_story(TOKENS.encode_story(sentences, 99)) == sentences


@pytest.mark.slow
def test_the_papers_size_takes_a_step():
    network = StoryNetwork(None, sizes(768, 6, 12, 3072), [], 5, 2048, 51, 4000)
    regions = [Region("thing", (0, 0, 1, (n + 1) / 30)) for n in range(30)]
    scene = Scene(
        "photo", regions, [Relation(n, "on", n + 1) for n in range(29)], ["dog"] * 30, ["cat"] * 30
    )
    vectors = Vectors({key: torch.randn(2048) for key in scene.region_keys})
    inputs = InputBuilder(TOKENS, "graph", ["on"], ["dog", "cat"])([[scene] * 5], vectors)
    story = torch.tensor([TOKENS.encode_story(["a dog ran ."] * 5, 40)])
    before = network.graph.as_subject.weight.clone()
    F.cross_entropy(*network(*network.encode(inputs), story)).backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    assert inputs.kinds.shape == (1, 5 * 91 + 2)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert not torch.equal(network.graph.as_subject.weight, before)


def test_with_own_photo_a_sentence_sees_no_other_photos_states(vectors):
    teller = storyteller()
    teller.network.separator = TOKENS.separator
    inputs = teller.build_inputs([[DOG, CAT]], vectors)
    memory, is_seen = teller.network.encode(inputs)
    story = torch.tensor([TOKENS.encode_story(["a dog ran", "the cat sat"], 9)])
    before, targets = teller.network(memory, is_seen, story)
    first = targets.tolist().index(TOKENS.separator) + 1  # its tokens, with the one that closes it
    of_cat = (inputs.places == 1) & (inputs.kinds >= VISUAL)
    after, _ = teller.network(memory + of_cat[..., None], is_seen, story)
    changed = [differ(a, b) for a, b in zip(before, after, strict=True)]
    assert not any(changed[:first]) and all(changed[first:-1])


@pytest.mark.parametrize("beam_size", [1, 3])
def test_with_own_photo_generation_sees_what_training_does(vectors, beam_size):
    teller, steps = storyteller(beam_size=beam_size), []
    network, stories = teller.network, [[DOG, CAT, DOG], [CAT, NOTHING]]
    network.separator = TOKENS.separator
    together = teller.narrate(stories, vectors)
    assert together == [teller.narrate([story], vectors)[0] for story in stories]

    memory, is_seen = network.encode(teller.build_inputs(stories[:1], vectors))
    hook = network.bart.lm_head.register_forward_hook(lambda *call: steps.append(call[2][:, -1]))
    [told] = generate_stories(
        network.bart, memory, is_seen, [3], TOKENS.separator, teller.search, [0]
    )
    hook.remove()
    taught, _ = network(memory, is_seen, torch.tensor([[*PREFIX, *told]]))
    for beams, logits in zip(steps, taught, strict=False):
        assert (beams - logits).abs().amax(1).min() < 1e-4
