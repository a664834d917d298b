"""The search that samples each sentence several times, and keeps one."""

import pytest
import torch
import transformers
from helpers import make_photos
from vlm_families import save_models

import tuwen
from tuwen import UserError
from tuwen.data.shapes import COLOURS, SHAPES, generate_shapes
from tuwen.decoding.search import Search
from tuwen.metrics.tokens import tokenize
from tuwen.storytelling import bart_storyteller, matching
from tuwen.storytelling.matching import AlbumMatcher
from tuwen.storytelling.ranking import SentenceRanker, copying, repetition
from tuwen.storytelling.sampling import Sentence, TokenKinds, sample_story

CPU, TEXTS = torch.device("cpu"), ["", "\n", " ", "a", "b", ".\n"]


class Counting:
    """Prefers the forbidden token, and counts the tokens that it reads."""

    device, kinds = CPU, TokenKinds.of(TEXTS, len(TEXTS), [])

    def __init__(self, logits):
        self.cache, self.given, self.read = transformers.DynamicCache(), torch.tensor(logits), []

    def logits(self, story, unread, cache):
        states = story[:, None, -unread:, None].float()
        seen, _ = cache.update(states, states, 0)
        assert seen[:, 0, :, 0].tolist() == story.tolist()
        self.read.append((len(story), unread))
        return self.given.expand(len(story), -1)

    def opening(self, number):
        return [1]

    def encode(self, sentence):
        return [TEXTS.index(c) if c in TEXTS else 2 for c in sentence]

    def decode(self, tokens):
        return "".join(TEXTS[token] for token in tokens)


def test_each_sentence_has_text_and_the_story_so_far_is_read_once():
    decoder, offered = Counting([9.0, 1, 1, 1, 1, 0]), []

    def longest(story, candidates):
        offered.append((list(story), candidates))
        return max(candidates, key=lambda sentence: len(sentence.text))

    search = Search(sample=True, best_of=20, max_length=5)
    told = sample_story(decoder, 3, search, 0, longest)
    candidates = [sentence for _, each in offered for sentence in each]
    assert len(candidates) == 60 and all(0 < len(s.text) <= 6 for s in candidates)
    assert {s.is_cut for s in candidates} == {True, False}
    assert any(s.text.endswith(".") for s in candidates)  # a token may hold more than the newline
    assert offered[2][0] == [sentence.text for sentence in told[:2]]
    assert all(rows == 1 for rows, unread in decoder.read if unread > 1)
    assert told == sample_story(Counting([9.0, 1, 1, 1, 1, 0]), 3, search, 0, longest)
    assert told != sample_story(Counting([9.0, 1, 1, 1, 1, 0]), 3, search, 1, longest)


def test_repetition_and_copying_are_shares_of_the_sentence():
    assert repetition("A peaceful protest.", ["Our protests began."]) == 1 / 2
    assert repetition("It was peaceful and peaceful.", []) == 1 / 2
    assert repetition("The march ended.", ["The march began."]) == 1 / 2 + 1 / 2
    assert repetition("狗跑", ["狗叫"]) == 1 / 2
    assert copying("We saw a brown dog.", "A brown dog runs.") == 1 / 3


@pytest.mark.parametrize(
    "worse",
    [
        Sentence("We had such a good time then.", -1, False),  # names nothing
        Sentence("A brown horse stands in a field.", -1, False),  # copies
        Sentence("Our farm visit had a farm horse.", -1, False),  # repeats
        Sentence("Then we fed the horse by the field.", -4, False),  # unlikely
        Sentence("Then we fed the brown horse by the field and we", 0, True),
    ],
)
def test_without_photos_the_kept_sentence_fits_the_description_in_its_own_words(worse):
    ranker = SentenceRanker(AlbumMatcher([], CPU), ["", "A brown horse stands in a field."])
    better = Sentence("Later we fed the horse in his field.", -1, False)
    for candidates in ([better, worse], [worse, better]):
        assert ranker(["Our farm visit began."], candidates) == better
    assert ranker.model_name is None


@pytest.fixture
def tiny_siglip(tmp_path, monkeypatch):
    folder = str(save_models(tmp_path, [*COLOURS, *SHAPES])["siglip"][0])
    monkeypatch.setitem(matching.MODELS, "en", folder)
    return folder


def test_with_photos_each_keeps_the_sentence_that_fits_it(tmp_path, monkeypatch):
    class Colours:
        def encode_photos(self, photos):
            return torch.eye(2)

        def encode_texts(self, texts):
            return torch.tensor([["blue" in text, "red" in text] for text in texts]) / 10

    monkeypatch.setattr(matching, "_image_text_model", lambda *_: Colours())
    ranker = SentenceRanker(AlbumMatcher(make_photos(tmp_path, ["a.png", "b.png"]), CPU), [])
    red, blue = (Sentence(f"so {colour}", -1, False) for colour in ("red", "blue"))
    assert [ranker(story, [red, blue]) for story in ([], ["x"])] == [blue, red]


@pytest.mark.parametrize("own_photo", [False, True])
def test_bart_gives_its_greedy_story_by_either_search(story_run, own_photo, monkeypatch):
    teller, photos = tuwen.load(story_run, "cpu"), sorted(generate_shapes(400).glob("*.png"))[:5]
    teller.network.separator = teller.build_inputs.tokens.separator if own_photo else None
    ranked = teller.story(photos, sample=True, top_k=1, best_of=3)
    assert ranked.sentences == teller.story(photos).sentences
    monkeypatch.setattr(bart_storyteller, "sample_story", None)
    with pytest.raises(TypeError):
        teller.story(photos, sample=True, best_of=3)


def test_the_model_that_ranked_the_sentences_does_not_judge_them(story_run, tiny_siglip, cli):
    search = ["search.sample=true", "search.temperature=3", "search.best_of=4", "data.max_photos=3"]
    judge = ["scoring.scores=[grounding]", f"scoring.clip_model={tiny_siglip}"]
    status, printed, _ = cli("evaluate", story_run, *search, *judge, "--json")
    assert status == 0 and "chose the sentences" in printed


def test_best_of_needs_sampling_and_a_story(english_run, tmp_path):
    with pytest.raises(UserError, match="sample=true"):
        Search(best_of=2)
    with pytest.raises(UserError, match="for stories"):
        tuwen.load(english_run).caption(make_photos(tmp_path, ["a.png"]), sample=True, best_of=2)


def test_prose_is_scored_as_vists_tokens_only_against_such_references():
    prose = "Mom's well-known cake didn't last, so we paid $2.50... Wow!"
    tokens = "mom 's well-known cake did n't last , so we paid $ 2.50 ... wow !"
    found = tokenize(["a cake ."], [prose], "vist")
    assert found.candidates == [tokens] and "prose" in found.conversions["converted_candidates"]
    assert tokenize(["a ."], ["We didn’t—go."], "vist").candidates == ["we did n't - go ."]
    assert tokenize(["A cake."], [prose], "vist").candidates == [prose]
    assert tokenize(["a cake ."], ["the u.s. flag ."], "vist").candidates == ["the u.s. flag ."]
