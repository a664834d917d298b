"""A captioner that learns from sentences without photos."""

import json
from itertools import pairwise

import pytest
import torch
import transformers
from helpers import assert_same_run, break_off, compose, load_data, make_scenes, run_training, write
from torch.nn import functional as F
from vlm_families import SQUARE, TEXT, VISION, tokenizer

import tuwen
from tuwen import UserError
from tuwen.captioning.networks.sentence_memory import Queries, SentenceMemory, sentence_keys
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.captioning.task import CaptionTask
from tuwen.data.held_out import held_out
from tuwen.decoding.search import Search
from tuwen.decoding.steering import Steering
from tuwen.vision.features import Features, FeatureShape

COLOURS, THINGS = ["red", "green", "blue", "yellow"], ["dog", "cat", "bus", "kite", "bird"]
SENTENCES = [f"a {colour} {thing}" for colour in COLOURS for thing in THINGS]


@pytest.fixture
def memory():
    """Its 60 sentences are in three clusters, and photos lie at a distance from their sentences."""
    centres, gap = F.normalize(torch.randn(3, 32)), F.normalize(torch.randn(32), dim=0)
    sentences = F.normalize(centres.repeat_interleave(20, 0) + 0.03 * torch.randn(60, 32))
    memory, photos = SentenceMemory(32, size=16, neighbours=5), 0.3 * centres + gap
    memory.fit(sentences, photos)
    memory.add(sentence_keys([*map(str, range(60))]), sentences)
    return memory.eval(), photos


def rows_of(memory, features):
    codes = memory.size**0.5 * memory.codes * memory.steps
    return torch.cdist(features.grid, codes).argmin(2)


def test_a_photo_retrieves_its_own_sentences_across_the_gap(memory):
    memory, photos = memory
    found = memory.of_photos(Features(7 * photos, torch.empty(0)))
    assert (rows_of(memory, found) // 20).tolist() == [[0] * 5, [1] * 5, [2] * 5]
    assert found.vector.norm(dim=1).tolist() == pytest.approx([4] * 3)


def test_a_training_example_never_retrieves_its_own_captions(memory):
    memory, photos = memory
    own = sentence_keys([*map(str, range(15))]).expand(2, -1)
    found = memory(Queries(photos[[0, 2]], torch.tensor([True, False]), own))
    assert rows_of(memory, found).sort().values.tolist() == [[15, 16, 17, 18, 19]] * 2


@pytest.fixture
def data(tmp_path):
    """Validation and test have photos, and training has none."""
    photos = make_scenes(tmp_path, [f"{n}.png" for n in range(6)])
    rows = [f"{p.name},the {THINGS[n % 5]},{['val', 'test'][n % 2]}" for n, p in enumerate(photos)]
    write(tmp_path / "captions.csv", "\n".join(["image,caption,split", *rows]))
    return tmp_path


def test_the_file_is_read_as_typed_and_without_held_out_references(data):
    file = write(data / "more.txt", "\ufeffa  red dog\r\n\r\nThe cat.\r\n---\r\n一只狗\r\n")
    found = load_data("folder", data, f"data.sentences={file}").captions_without_photos
    assert [record.captions for record in found] == [("a red dog",), ("一只狗",)]


def test_a_table_is_not_taken_for_sentences(data):
    with pytest.raises(UserError, match=r"data\.text_only=true"):
        load_data("folder", data, f"data.sentences={data / 'captions.csv'}")


def test_captions_of_missing_photos_are_kept_and_known_when_the_photos_turn_up(data):
    text = (data / "captions.csv").read_text()
    write(data / "captions.csv", f"{text}\ngone.png,a red bus,train\ngone.png,a bus,train")
    first = load_data("folder", data, "data.text_only=true", "data.bad_files=skip")
    assert [r.captions for r in first.captions_without_photos] == [("a red bus", "a bus")]

    make_scenes(data, ["gone.png", "new.png"], seed=1)
    write(data / "captions.csv", f"{text}\ngone.png,a bus,test\nnew.png,a kite,train")
    with pytest.raises(UserError, match=r"1 of the 4 photos.*\n  gone\.png"):
        held_out(load_data("folder", data), first.training_photos()).photos_of()


def test_sentences_bring_their_own_recipe_and_the_command_overrules_it():
    def recipe(*typed):
        config = compose("experiment=best_captioner", "data=flickr8k", *typed)
        return bool(config.self_critical), config.trainer.max_epochs, config.search.no_repeat_ngram

    assert recipe() == (True, 16, 0)
    assert recipe("data.sentences=a.txt") == (False, 10, "auto")
    assert recipe("init_from=zh") == (False, 10, "auto")
    assert recipe("data.sentences=a.txt", "debug=one_batch")[1] == 1
    typed = ["data.text_only=true", "self_critical.samples=3", "trainer.max_epochs=12"]
    assert recipe(*typed) == (True, 12, "auto")
    task = CaptionTask(search={"no_repeat_ngram": "auto"})
    assert [task.build_search(language).no_repeat_ngram for language in ("zh", "en")] == [1, 2]


def test_a_word_that_is_asked_for_twice_escapes_the_ban_on_repeats():
    decoder = TransformerDecoder(9, FeatureShape(4, 2, 4), hidden_size=8, heads=1, depth=1).eval()
    features = Features(torch.randn(1, 4), torch.randn(1, 2, 4))
    steering = Steering(beginning=(4, 5), included=[(4, 6)])
    [[best]] = Search(no_repeat_ngram=1)(decoder, features, None, steering)
    assert best.words[:2] == [4, 5] and (4, 6) in pairwise(best.words)
    assert all(best.words.count(word) <= 1 for word in range(5, 9))


def test_a_data_check_counts_the_sentences_words(data, cli):
    file = write(data / "sentences.txt", "\n".join(SENTENCES))
    status, out, _ = cli(
        "data",
        "check",
        "data=folder",
        f"data.root={data}",
        f"data.sentences={file}",
        "text.min_count=1",
        "--json",
    )
    assert (status, json.loads(out)["vocabulary"]) == (0, 10)


@pytest.fixture
def settings(data):
    text, ids = tokenizer("a", is_bert=True)
    text.add_tokens([*COLOURS, *THINGS, "the"])
    sizes = TEXT | ids | {"vocab_size": len(text), "max_position_embeddings": 16}
    config = transformers.SiglipConfig(text_config=sizes, vision_config=VISION)
    for part in (
        transformers.SiglipModel(config),
        transformers.SiglipImageProcessor(size=SQUARE),
        text,
    ):
        part.save_pretrained(data / "siglip")
    file = write(data / "sentences.txt", "\n".join(SENTENCES))
    return [
        *("experiment=best_captioner", f"backbone.name={data / 'siglip'}", "backbone.grid_size=1"),
        *("data=folder", f"data.root={data}", f"data.sentences={file}", "data.batch_size=5"),
        *("model.hidden_size=16", "model.feedforward_size=16", "sentence_memory.neighbours=3"),
        *("text.min_count=1", "scoring.tokenizer=space", "self_critical.after_epochs=1"),
        "trainer.max_epochs=2",
    ]


@pytest.mark.slow
def test_it_trains_from_sentences_alone_resumes_exactly_and_can_be_steered(data, settings):
    run_training(data / "whole", *settings)
    break_off(data / "broken", 6, *settings, "checkpoint_every_steps=1")
    assert run_training(data / "broken", *settings)["resumed_at"] == [6]
    assert_same_run(data / "whole", data / "broken")

    model = tuwen.load(data / "whole")
    assert len(model.memory.keys) == 20 and not model.explain(data / "0.png").has_weights
    assert "kite" in model.caption(data / "0.png", must_include=["kite"]).split()


@pytest.mark.slow
def test_fine_tuning_adds_new_captions_to_the_memory(data, settings):
    run_training(data / "first", *settings)
    make_scenes(data, ["a.png", "b.png"], seed=1)
    text = (data / "captions.csv").read_text()
    write(data / "captions.csv", f"{text}\na.png,a red dog,train\nb.png,a red red bus,train")
    run_training(data / "second", *settings, "data.sentences=null", f"init_from={data / 'first'}")
    first, second = (tuwen.load(data / name).memory for name in ("first", "second"))
    assert len(second.keys) == 21 and second.codes[:20].equal(first.codes)


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [("experiment=vlm_lora", "best_captioner"), ("preset=demo", "backbone=siglip2")],
)
def test_a_model_that_cannot_read_sentences_names_one_that_can(data, setting, remedy):
    file = write(data / "sentences.txt", "\n".join(SENTENCES))
    given = ["data=folder", f"data.root={data}", f"data.sentences={file}"]
    with pytest.raises(UserError, match=remedy):
        run_training(data / "run", *given, setting)
