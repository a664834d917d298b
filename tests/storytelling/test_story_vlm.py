"""Chat models of transformers as storytellers, and their fine-tuning."""

import json
from copy import deepcopy

import pytest
import torch
from helpers import (
    compose,
    make_scenes,
    prepared,
    read_json,
    read_predictions,
    run_training,
    write,
)
from PIL import Image
from vlm_families import save_family

import tuwen
from tuwen import UserError
from tuwen.data.records import Record
from tuwen.pretrained.answers import answer_logits
from tuwen.pretrained.inputs import model_arguments
from tuwen.pretrained.tiny import STORY_NAME, tiny_vlm
from tuwen.storytelling import matching
from tuwen.storytelling.prose import as_prose_if_tokenised
from tuwen.storytelling.vlm import albums, descriptions
from tuwen.storytelling.vlm.albums import AlbumPhoto, AlbumReader
from tuwen.storytelling.vlm.decoder import ChatDecoder
from tuwen.storytelling.vlm.occasions import with_occasion
from tuwen.storytelling.vlm.storyteller import STORY_SEARCH

LORA = ["experiment=story_lora", "scoring.tokenizer=space", "trainer.check_val_every_n_epoch=1"]
PLAIN = {"best_of": 1, "max_length": 4}


def storyteller(folder):
    return tuwen.load(folder, "cpu", precision="float32", kind="storyteller")


@pytest.fixture
def photos(tmp_path):
    paths = make_scenes(tmp_path, ["1.png", "2.png"])
    Image.open(paths[1]).resize((20, 60)).save(paths[1])  # some models then have fewer tokens
    return paths


@pytest.fixture
def captioner(monkeypatch):
    """In place of `everyday`. It lists the photos that it was given."""

    class Captioner(list):
        def caption(self, photos, **_):
            self.extend(photos)
            return ["a red circle"] * len(photos)

    monkeypatch.setattr(descriptions, "load_model", lambda *_, **__: given)
    return (given := Captioner())


@pytest.mark.parametrize("family", ["idefics3", "qwen2_vl", "smolvlm2", "qwen3_5"])
def test_samples_that_share_the_album_have_the_logits_of_whole_passes(
    family, photos, tmp_path, monkeypatch
):
    teller = storyteller(save_family(family, tmp_path / family))
    album = AlbumReader(teller.prompter)([AlbumPhoto(photo, "a left") for photo in photos])
    stories = torch.tensor([[12, 13, 14, 15, 16], [12, 13, 14, 15, 17]])
    expected, _, _ = answer_logits(
        teller.prompter, [album], [[[*row, 1] for row in stories.tolist()]]
    )
    with torch.no_grad():
        whole = model_arguments(teller.network, album)
        text = torch.cat([whole["input_ids"], stories[1:]], 1)
        whole |= {"input_ids": text, "attention_mask": torch.ones_like(text)}
        if "mm_token_type_ids" in whole:
            whole["mm_token_type_ids"] = torch.nn.functional.pad(whole["mm_token_type_ids"], (0, 5))
        torch.testing.assert_close(expected[-1], teller.network(**whole).logits[0, -1])

        decoder = ChatDecoder(teller.prompter, album)
        decoder.logits(stories[:1, :1], 1, decoder.cache)
        decoder.logits(stories[:1, :4], 3, decoder.cache)
        (cache := deepcopy(decoder.cache)).reorder_cache(torch.tensor([0, 0]))
        torch.testing.assert_close(decoder.logits(stories, 1, cache), expected[[6, 11]])
    monkeypatch.setattr(ChatDecoder, "opening", lambda *_: [12])  # these tokenisers lack digits
    story = teller.story(photos, **PLAIN)
    assert len(story.sentences) == 2 and all(story.sentences) and "image" not in story.text


@pytest.mark.parametrize("family", ["idefics3", "qwen2_vl"])
def test_cached_image_tokens_stand_in_for_an_albums_pixels(family, photos, tmp_path):
    teller = storyteller(save_family(family, tmp_path / family))
    records = [Record(path.name, path, (), fingerprint=f"{family}{path.stem}") for path in photos]
    cached = teller.album_reader(records)(teller.album_of(records, {}))
    direct = AlbumReader(teller.prompter)([AlbumPhoto(path, "") for path in photos])
    assert "pixel_values" in direct and "pixel_values" not in cached
    found, expected = (answer_logits(teller.prompter, [a], [[[12, 13]]]) for a in (cached, direct))
    torch.testing.assert_close(found, expected)


def test_an_album_of_descriptions_does_not_inherit_the_positions_of_the_last(photos, tmp_path):
    prompter = storyteller(save_family("qwen2_vl", tmp_path / "qwen")).prompter
    text, pixels = (AlbumReader(prompter)([AlbumPhoto(p, "a left")]) for p in (None, photos[0]))
    first, _, again = (answer_logits(prompter, [a], [[[12, 13]]])[0] for a in (text, pixels, text))
    torch.testing.assert_close(again, first)


def test_pixels_replace_cached_tokens_that_do_not_fill_an_albums_places(photos, monkeypatch):
    teller = storyteller(tiny_vlm(STORY_NAME))
    records = [Record(path.name, path, (), fingerprint=f"tiled{path.stem}") for path in photos]
    monkeypatch.setattr(albums, "joined_image_tokens", lambda each: each[0])
    assert "pixel_values" in teller.album_reader(records)(teller.album_of(records, {}))


def test_only_vists_tokens_are_rewritten_as_prose():
    assert as_prose_if_tokenised("we met [male] .") == "We met the man."
    assert as_prose_if_tokenised("we filmed on location.") == "we filmed on location."


def test_a_description_cannot_hold_the_models_own_tokens(photos):
    read = AlbumReader(storyteller(tiny_vlm(STORY_NAME)).prompter)
    marked, plain = (read([AlbumPhoto(photos[0], text)]) for text in ("a <image></s> the", "a the"))
    assert marked["input_ids"].equal(plain["input_ids"])


def test_a_model_with_no_chat_template_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a chat model"):
        storyteller(save_family("blip", tmp_path))


def test_the_command_takes_a_prompt_and_a_seed(photos, cli):
    def told(*options):
        command = ["story", tiny_vlm(STORY_NAME), *photos, "--best-of=1", "--max-length=6"]
        return json.loads(cli(*command, "--json", *options)[1])["sentences"]

    assert len(told()) == 2 and told() == told() != told("--seed=1")
    assert told("--no-sample") != told("--no-sample", "--prompt", "describe the red circle")
    assert (
        "greedily" in cli("story", tiny_vlm(STORY_NAME), *photos, "--no-sample", "--beam-size=2")[2]
    )


@pytest.mark.parametrize(
    ("prompt", "named", "without"),
    [
        ("[We were {occasion}.] Be [brief].", "We were at home. Be [brief].", "Be [brief]."),
        (
            "Tell our day {occasion}, Mr. Li.",
            "Tell our day at home, Mr. Li.",
            "Tell our day, Mr. Li.",
        ),
        ("[我们在{occasion}。]讲个故事。", "我们在at home。讲个故事。", "讲个故事。"),
    ],
)
def test_with_no_occasion_its_brackets_are_left_out(prompt, named, without):
    assert (with_occasion(prompt, "at home"), with_occasion(prompt, None)) == (named, without)


def test_a_misspelt_placeholder_is_refused():
    teller = storyteller(tiny_vlm(STORY_NAME)).prompted("Tell it as {json}.")
    for typo in ("{Occasion}", "{ocasion}", "{ occasion }"):
        with pytest.raises(UserError, match="Write it as"):
            teller.prompted(f"Tell our day {typo}.")


@pytest.mark.parametrize(("second", "occasion"), [(0.02, "at the zoo"), (-0.02, None)])
def test_the_model_is_told_an_occasion_that_fits_the_whole_album(
    photos, monkeypatch, second, occasion
):
    class Zoo:
        def encode_photos(self, photos):
            return torch.eye(2)

        def cached_texts(self, texts):
            return torch.tensor([[0.1, second] if "zoo" in text else [0, 0.03] for text in texts])

    monkeypatch.setattr(matching, "_image_text_model", lambda *_: Zoo())
    teller = storyteller(tiny_vlm(STORY_NAME)).prompted("[We were {occasion}.] Tell it.")
    inputs, prompts = teller.prompter.chat_inputs, []
    monkeypatch.setattr(
        teller.prompter, "chat_inputs", lambda parts: prompts.append(parts[-1]) or inputs(parts)
    )
    assert teller.story(photos, **PLAIN).to_json("album", photos).get("occasion") == occasion
    assert prompts[0] == ("We were at the zoo. Tell it." if occasion else "Tell it.")
    assert teller.concept_model() == matching.SIGLIP  # which may then not judge the grounding


def test_the_experiment_searches_as_an_untuned_model_does():
    search = compose("experiment=story_lora", "data=vist").search
    assert {name: search[name] for name in STORY_SEARCH} == STORY_SEARCH


@pytest.fixture(scope="session")
def lora_run(shared_run):
    return shared_run("story_lora", *LORA, "data.photos=200", "trainer.max_epochs=2")


def test_a_tuned_model_tells_its_test_stories_again(lora_run):
    [first, *_] = read_predictions(lora_run)
    assert first["sentences"][0].startswith("first came") and "cut" not in first
    assert tuwen.load(lora_run, "cpu").story(first["images"]).sentences == first["sentences"]
    assert first["sentences"][0] in (lora_run / "report.html").read_text()


def test_an_untuned_model_is_a_row_of_the_same_table(lora_run, cli, tmp_path):
    settings = [
        *LORA[:2],
        "data=demo",
        "data.photos=200",
        "search.best_of=1",
        "search.max_length=3",
    ]
    assert cli("evaluate", tiny_vlm(STORY_NAME), *settings, "--out", tmp_path / "base")[0] == 0
    status, table, _ = cli("table", lora_run, tmp_path / "base", "--format", "csv")
    header, *rows = (line.rpartition(",")[2] for line in table.splitlines())
    assert status == 0 and len(rows) == 2 and rows[0] == rows[1] != header
    tuned, base = (read_json(f / "metrics.json")["test"] for f in (lora_run, tmp_path / "base"))
    assert tuned["bleu1"] > base["bleu1"] + 20


@pytest.fixture
def vist(tmp_path):
    """Photo 2 is gone, and so is 3, which has no description either. 4 has only its file."""
    stories = {"train": ["14", "12", "13"], "val": ["5"], "test": ["6", "7"]}
    for split, sequences in stories.items():
        entry = {"text": "then came a square ."}
        rows = [
            [
                entry
                | {
                    "story_id": a,
                    "album_id": a,
                    "photo_flickr_id": p,
                    "worker_arranged_photo_order": n,
                }
            ]
            for a in sequences
            for n, p in enumerate(a)
        ]
        write(tmp_path / f"sis/{split}.story-in-sequence.json", {"annotations": rows})
    described = [[{"photo_flickr_id": photo, "text": "a blue square ."}] for photo in "12567"]
    write(tmp_path / "dii/train.description-in-isolation.json", {"annotations": described})
    make_scenes(tmp_path / "images", [f"{photo}.png" for photo in "1456"])
    model = [f"model.base={STORY_NAME}", "search.best_of=1", "search.max_length=3"]
    return [*LORA, *model, "data=vist", f"data.root={tmp_path}", "data.bad_files=skip"]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("pixels", {"1+4": [(True, ""), (True, "")]}),
        ("descriptions", {"1+4": [(False, "blue"), (False, "red")], "1+2": [(False, "blue")] * 2}),
        (
            "both",
            {"1+4": [(True, "blue"), (True, "red")], "1+2": [(True, "blue"), (False, "blue")]},
        ),
    ],
)
def test_a_training_photo_is_what_there_is_of_it(vist, captioner, empty_cache, inputs, expected):
    module, _ = prepared(*vist, f"inputs={inputs}")
    found = {
        example.sequence.id: [
            (bool(p.pixels), "".join(p.description.split()[1:2])) for p in example.album
        ]
        for example in module.datasets["train"].examples
    }
    assert found == expected


def test_peoples_descriptions_reach_a_test_only_when_it_names_them(
    vist, captioner, empty_cache, cli, tmp_path
):
    run = run_training(tmp_path / "run", *vist, "inputs=descriptions")
    assert [line["descriptions"] for line in read_predictions(tmp_path / "run")] == [
        ["a red circle"]
    ]
    assert "descriptions" not in run["protocol"]["test"]
    assert sorted(photo.stem for photo in captioner) == ["4", "5", "6"]

    cli("evaluate", tmp_path / "run", "data.descriptions=people", "--out", out := tmp_path / "out")
    assert [line["descriptions"] for line in read_predictions(out)] == [["A blue square."]] * 2
    assert read_json(out / "metrics.json")["protocol"]["test"]["descriptions"] == "by people"
    assert len(captioner) == 3
    without_experiment = ["data=vist", f"data.root={tmp_path}", "data.descriptions=people"]
    assert "is for experiment=story_lora" in cli("evaluate", tiny_vlm(), *without_experiment)[2]


def test_a_captioners_path_is_refused_since_it_would_be_stored(tmp_path):
    with pytest.raises(UserError, match="stores its captioner's name"):
        run_training(tmp_path, *LORA, f"captioner={tmp_path}")


@pytest.mark.slow
def test_the_demo_learns_to_follow_its_photos(tmp_path):
    metrics = run_training(
        tmp_path, "experiment=story_lora", "data.photos=1500", "trainer.max_epochs=8"
    )
    assert metrics["test"]["bleu4"] > 50
