"""A storyteller that learns from stories without photos, through LoRA, and writes prose."""

import json
from collections import Counter

import pytest
import torch
import transformers
from helpers import assert_same_run, break_off, make_photos, read_predictions, run_training, write
from safetensors.torch import load_file
from test_story_network import TOKENS, sizes
from vlm_families import save_models

import tuwen
from tuwen import UserError
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.knowledge.concepts import ConceptTagger
from tuwen.storytelling.knowledge.text_concepts import ConceptNoise, TextConcepts
from tuwen.storytelling.prose import as_prose

WORDS = [
    "dog",
    "puppy",
    "cake",
    "icing",
    "boat",
    "ship",
    "tree",
    "oak",
]  # four pairs of near misses
STORY = ["the dog was happy .", "we ate cake .", "it was great !"]


def source(count=1, knowledge=None, **noise):
    embeddings = torch.eye(4).repeat_interleave(2, 0)
    embeddings = torch.cat([embeddings, 0.3 * torch.eye(8), torch.ones(8, 1)], dim=1)
    settings = ConceptNoise(**{"drop": 0, "add": 0, "jitter": 0} | noise)
    return TextConcepts(ConceptTagger(None, WORDS, embeddings), knowledge, count, settings)


def first_concepts(concepts, story=STORY, times=400):
    [mentions] = concepts.mentions([story])
    return Counter(concepts.scenes(mentions)[0].concepts[0] for _ in range(times))


def test_a_sentence_gives_its_words_and_their_near_misses(seeded):
    concepts = source(2, KnowledgeGraph([["dog", "on", "grass"]]))
    dog, cake, empty = concepts.scenes(*concepts.mentions([STORY]))
    assert (dog.concepts, dog.expansions) == (["dog", "puppy"], ["grass"])
    assert cake.concepts == ["cake", "icing"]
    assert set(empty.concepts) == {"dog", "cake"}


def test_each_kind_of_noise_has_its_effect(seeded):
    assert first_concepts(source()) == {"dog": 400}
    both = ["a dog on a boat ."]
    assert 60 < first_concepts(source(drop=0.5), both)["boat"] < 340
    assert len(first_concepts(source(), both)) == 1
    concepts = source(2, add=0.25)
    [mentions] = concepts.mentions([STORY])
    assert 70 < sum("cake" in concepts.scenes(mentions)[0].concepts for _ in range(400)) < 130
    assert 200 < first_concepts(source(jitter=1))["dog"] < 390


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Of four stories, one for each split has its photos. The fourth is longer, and of a cake."""
    monkeypatch.chdir(tmp_path)
    make_photos(tmp_path / "data", [f"{split}.png" for split in ("train", "val", "test")])
    rows = [f"{s},1,{s}.png,[male] has a {animal} .,{s}" for s, animal in
            [("train", "dog"), ("val", "yak"), ("test", "yak")]]  # fmt: skip
    rows += [f"lost,{n},lost{n}.png,we ate cake .,train" for n in (1, 2)]
    rows.append("gone,1,gone.png,a yak .,test")
    write(tmp_path / "data/captions.csv", "\n".join(["story,order,image,caption,split", *rows]))
    save_models(tmp_path, ["dog", "cake", "ate"])
    config = transformers.BartConfig(
        vocab_size=TOKENS.tokenizer.get_vocab_size(), **sizes(8, 1, 2, 8)
    )
    transformers.BartForConditionalGeneration(config).save_pretrained("bart")
    transformers.PreTrainedTokenizerFast(tokenizer_object=TOKENS.tokenizer).save_pretrained("bart")
    data = ["data=folder", "data.root=data", "data.bad_files=skip", "data.text_only=true"]
    concepts = ["concepts.source=siglip", "concepts.backbone.name=siglip", "concepts.min_count=1"]
    concepts += ["concepts.per_photo=2", "knowledge.enabled=false"]
    model = ["model.bart=bart", "model.lora_rank=2", "model.own_photo=true", "prose=true"]
    run = ["experiment=visual_story", "preset=demo", "scoring.tokenizer=space", "data.batch_size=1"]
    return [*run, *data, *concepts, *model, "trainer.max_epochs=2"]


@pytest.mark.parametrize("visual", ["graph", "global"])
@pytest.mark.slow
def test_it_trains_on_text_and_tests_on_photos_alone(cli, tmp_path, settings, visual):
    metrics = run_training(run := tmp_path / "run", *settings, f"visual={visual}")
    assert metrics["text_only"] == {"stories": 1, "drop": 0.3, "add": 0.1, "jitter": 1.0}
    assert metrics["protocol"]["test"]["skipped_stories"] == 1
    teller, [line] = tuwen.load(run), read_predictions(run)
    assert sorted(teller.perception.tagger.words) == ["ate", "cake", "dog"]
    assert teller.network.max_photos == 2

    stored = load_file(run / "model/weights.safetensors")
    of_bart = {name: w for name, w in stored.items() if name.startswith("network.bart.")}
    assert all("lora_" in name for name in of_bart)
    assert any(w.any() for name, w in of_bart.items() if "lora_B" in name)

    printed = cli("story", run, *line["images"], "--raw")[1].strip()
    assert printed == line["story"] + "\tcut" * ("cut" in line)
    told = json.loads(cli("story", run, *line["images"], "--json")[1])
    assert told["sentences"] == [as_prose(text) for text in line["sentences"]] != line["sentences"]


@pytest.mark.slow
def test_it_resumes_exactly_and_not_on_other_text(tmp_path, settings):
    run_training(tmp_path / "unbroken", *settings)
    break_off(tmp_path / "run", 3, *settings, "checkpoint_every_steps=1")
    captions = tmp_path / "data/captions.csv"
    write(captions, (rows := captions.read_text()).replace("ate cake", "ate pie"))
    with pytest.raises(UserError, match="data"):
        run_training(tmp_path / "run", *settings)
    write(captions, rows)
    assert run_training(tmp_path / "run", *settings)["resumed_at"] == [3]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("concepts.source=detector", "needs concepts.source=siglip"),
        ("concepts.noise.drop=2", "drop"),
        ("model.bart=null", "needs a pretrained model.bart"),
        ("model.lora_rank=-1", "model.lora_rank"),
    ],
)
def test_wrong_settings_are_named(tmp_path, settings, setting, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", *settings, setting)
