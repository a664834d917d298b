"""Pretrained vision-language models, against transformers' and peft's own results."""

import csv
import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import read_json, read_predictions, run_training, write
from PIL import Image
from torch.nn import functional as F
from vlm_families import FAMILIES, MORE_FAMILIES, TEXT, VISION, blip, save_family

import tuwen
from tuwen import UserError
from tuwen.data.records import Record
from tuwen.pretrained import stages
from tuwen.pretrained.answers import answer_logits
from tuwen.pretrained.prompter import DEFAULT_PROMPT
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.stages import file_fingerprint
from tuwen.vision.backbone import Backbone

LORA = ["experiment=vlm_lora", "scoring.tokenizer=space", "data.batch_size=8"]
CAPTIONS = [("a small", "the left of a large"), ("there is", "on"), ("above a",)]


@pytest.fixture(scope="module", params=[*FAMILIES, "llava"])
def family(request, tmp_path_factory):
    name = request.param
    return tiny_vlm() if name == "llava" else save_family(name, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def lora_run(shared_run):
    return shared_run("lora", *LORA, "data.photos=400", "trainer.max_epochs=1")


@pytest.fixture
def records(tmp_path):
    """The last has another shape, for which some models have more image tokens."""
    found = []
    for number, (width, captions) in enumerate(zip([32, 32, 60], CAPTIONS, strict=True)):
        pixels = np.random.default_rng(number).integers(0, 256, (2, 2, 3), np.uint8)
        Image.fromarray(pixels).resize((width, 24)).save(path := tmp_path / f"{number}.png")
        found.append(Record(path.name, path, captions, "test", file_fingerprint(path)))
    return found


def plain(folder):
    """The network, its tokeniser, and a photo's inputs, as transformers' manual has them."""
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    is_pair = network.config.is_encoder_decoder
    kind = transformers.AutoImageProcessor if is_pair else transformers.AutoProcessor
    processor = kind.from_pretrained(folder)
    if hasattr(getattr(processor, "image_processor", None), "do_image_splitting"):
        processor.image_processor.do_image_splitting = False

    def inputs(path, answer=""):
        text = {}
        if getattr(processor, "chat_template", None):
            parts = [{"type": "image"}, {"type": "text", "text": DEFAULT_PROMPT}]
            turn = [{"role": "user", "content": parts}]
            text = {
                "text": processor.apply_chat_template(turn, add_generation_prompt=True) + answer
            }
        elif answer and not is_pair:
            text = {"text": answer.removesuffix("</s>")}
        return processor(images=Image.open(path), return_tensors="pt", **text)

    return network, tokenizer, inputs


@pytest.mark.parametrize("beams", [1, 3])
def test_captions_are_those_of_transformers_own_generate(family, records, beams):
    (network, tokenizer, inputs), expected = plain(family), []
    model = tuwen.load(family, "cpu", precision="float32")
    for record in records:
        given = inputs(record.path)
        found = network.generate(**given, max_new_tokens=6, num_beams=beams, length_penalty=0.0)[0]
        new = found[given["input_ids"].shape[1] if "input_ids" in given else 1 :]
        expected.append(tokenizer.decode(new, skip_special_tokens=True))
    model.search = model.search.changed(max_length=6, beam_size=beams)
    assert model.caption([record.path for record in records]) == expected and any(expected)
    assert [caption.text for caption in model.for_records(records)(range(3))] == expected


def test_the_loss_is_that_of_each_whole_text_on_its_answer_alone(family, records):
    (network, tokenizer, inputs), expected = plain(family), torch.zeros(3)
    for row, record in enumerate(records):
        for caption in record.captions:
            tokens = [*tokenizer(caption, add_special_tokens=False)["input_ids"], 1]
            given = dict(inputs(record.path, f"{caption}</s>"))
            if network.config.is_encoder_decoder:
                given["decoder_input_ids"] = torch.tensor([[3, *tokens]])
            logits = network(**given).logits[0, -len(tokens) - 1 : -1]
            expected[row] += F.cross_entropy(logits, torch.tensor(tokens), reduction="sum")

    model = tuwen.load(family, "cpu", precision="float32").to(torch.device("cpu"))
    model.network.requires_grad_(False).get_input_embeddings().requires_grad_()
    photos = [*map(model.input_reader(records), records)]
    answers = [model.prompter.answers(record.captions) for record in records]
    logits, targets, owners = answer_logits(model.prompter, photos, answers)
    losses = torch.zeros(3).index_add(0, owners, F.cross_entropy(logits, targets, reduction="none"))
    torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-4)
    gradients = [  # of the prompt's tokens too, which only the shared keys and values can reach
        torch.autograd.grad(loss.sum(), each.get_input_embeddings().weight)[0]
        for loss, each in ((losses, model.network), (expected, network))
    ]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["blip", "git"])
def test_a_model_with_no_chat_template_continues_its_prompt(name, records, tmp_path):
    model = tuwen.load(save_family(name, tmp_path / name), "cpu", precision="float32")
    asked = model.prompted("a small")
    assert asked.prompter.tokenizer.decode(asked.prompter.opening) == "<s> a small"


@pytest.mark.parametrize("prompt", [None, "describe"])
@pytest.mark.parametrize("name", [*MORE_FAMILIES, "blip", "git"])
def test_training_sees_the_text_as_generation_does(name, prompt, records, tmp_path):
    model = tuwen.load(save_family(name, tmp_path / name), "cpu", precision="float32")
    prompter = model.prompted(prompt).prompter
    inputs = prompter.inputs(records[0].path)
    settings = {"max_new_tokens": 3, "min_new_tokens": 3, "suppress_tokens": [4]}
    found = model.network.generate(
        **inputs, **settings, output_logits=True, return_dict_in_generate=True
    )
    logits, _, _ = answer_logits(prompter, [inputs], [[found.sequences[0, -3:].tolist()]])
    torch.testing.assert_close(logits, torch.cat(found.logits), rtol=1e-3, atol=1e-3)


def test_a_model_that_reads_no_text_refuses_a_prompt(records, tmp_path):
    model = tuwen.load(save_family("vit_gpt2", tmp_path / "model"), "cpu")
    with pytest.raises(UserError, match="prompt does not apply"):
        model.prompted("a").caption(records[0].path)


def test_a_greedy_score_is_the_answers_log_probability(lora_run, records):
    model = tuwen.load(lora_run, "cpu")
    ((caption,),) = model.candidates(records[0].path)
    given = [model.prompter.inputs(records[0].path)], [model.prompter.answers([caption.text])]
    logits, targets, _ = answer_logits(model.prompter, *given)
    assert caption.score == pytest.approx(
        -F.cross_entropy(logits, targets, reduction="sum").item(), abs=1e-4
    )


def test_samples_repeat_with_their_seed_and_leave_the_random_state(records):
    model, state = tuwen.load(tiny_vlm(), "cpu"), torch.get_rng_state()
    found = [
        next(model.candidates(records[0].path, seed=seed, sample=True, n_best=3, max_length=5))
        for seed in (1, 1, 2)
    ]
    assert found[0] == found[1] != found[2] and len(found[0]) == 3
    assert state.equal(torch.get_rng_state())


def test_tiling_is_a_setting(records, tmp_path):
    model = tuwen.load(save_family("idefics3", tmp_path / "model"), "cpu")
    tiles = [model.prompted(tiling=on).prompter.inputs(records[0].path) for on in (False, True)]
    assert [each["pixel_values"].shape[1] for each in tiles] == [1, 5]


def test_the_image_side_runs_once_for_any_prompt(records, empty_cache, monkeypatch):
    model, encode, calls = tuwen.load(tiny_vlm(), "cpu"), stages._image_tokens, []
    monkeypatch.setattr(stages, "_image_tokens", lambda *a: calls.append(1) or encode(*a))
    first, second = (m.input_reader(records)(records[0]) for m in (model, model.prompted("a")))
    assert len(calls) == len(records) + 2  # and a blank photo each time
    assert first["input_ids"].shape[1] > second["input_ids"].shape[1]


def test_a_captions_text_is_never_a_command(tmp_path):
    prompter = tuwen.load(tiny_vlm(), "cpu").prompter
    assert prompter.network.config.image_token_id not in prompter.answers(["a <image>!"])[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--must-include", "red"], "must_include does not apply"),
        (["--beam-size", "2", "--groups", "2"], "groups does not apply"),
        (["--tiling"], "tiling does not apply"),
        (["--explain", "out"], "Drop --explain"),
        (["--prompt", "a <image>"], "own token"),
        (["--prompt", "a" * 2001], "at most 2,000"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(options, message, records, cli):
    status, printed, notes = cli("caption", tiny_vlm(), records[0].path, *options)
    assert (status, printed) == (1, "") and message in notes


def test_a_trained_captioner_takes_no_prompt(english_run, records, cli):
    assert "--prompt is for" in cli("caption", english_run, records[0].path, "--prompt", "a")[2]
    assert "--prompt does not apply" in cli("evaluate", english_run, "--prompt", "a")[2]


def test_a_model_of_the_wrong_kind_is_named(tmp_path):
    transformers.BertConfig(**TEXT).save_pretrained(tmp_path / "text")
    transformers.ViTConfig(**VISION).save_pretrained(tmp_path / "photos")
    for name in ("text", "photos"):
        with pytest.raises(UserError, match="does not turn a photo into text"):
            tuwen.load(tmp_path / name)
    for folder, message in ((tmp_path / "text", "does not read photos"), (tiny_vlm(), "vlm_lora")):
        with pytest.raises(UserError, match=message):
            Backbone("transformers", str(folder))
    network, processor = blip()
    for part in (transformers.BlipForImageTextRetrieval(network.config), processor):
        part.save_pretrained(tmp_path / "matcher")
    with pytest.raises(UserError, match="would be random"):
        tuwen.load(tmp_path / "matcher")


def test_a_models_own_code_runs_only_when_allowed(tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    write(tmp_path / "config.json", {"model_type": "own", "auto_map": classes})
    write(tmp_path / "own.py", "raise RuntimeError('it ran')")
    with pytest.raises(UserError, match="--allow-custom-code"):
        tuwen.load(tmp_path)


def test_a_run_beats_its_base_and_sets_it_beside(lora_run, cli):
    metrics = read_json(lora_run / "metrics.json")
    assert metrics["test"]["rouge_l"] > metrics["baselines"]["test"]["untuned"]["rouge_l"] + 20
    assert "Untuned: " in (lora_run / "report.html").read_text(encoding="utf-8")
    compared = cli(
        "compare", lora_run / "untuned.jsonl", lora_run, "--tokenizer", "space", "--json"
    )
    assert compared[0] == 0, compared[2]
    lines = read_predictions(lora_run)
    model = tuwen.load(lora_run, "cpu")
    assert model.caption([line["image"] for line in lines]) == [line["caption"] for line in lines]


def test_plain_peft_loads_the_adapter(lora_run):
    network, tokenizer, inputs = plain(tiny_vlm())
    tuned = peft.PeftModel.from_pretrained(network, lora_run / "model")
    for line in read_predictions(lora_run)[:3]:
        found = tuned.generate(**(given := inputs(line["image"])), max_new_tokens=16)
        new = found[0, given["input_ids"].shape[1] :]
        assert tokenizer.decode(new, skip_special_tokens=True) == line["caption"]


def test_a_pretrained_model_has_a_row_in_the_runs_table(lora_run, cli, tmp_path):
    settings = ["data=demo", "data.photos=400", "scoring.tokenizer=space", "scoring.meteor=false"]
    status, _, notes = cli(
        "evaluate", tiny_vlm(), *settings, "search.max_length=16", "--out", tmp_path
    )
    assert status == 0, notes
    rows = list(csv.DictReader(cli("table", lora_run, tmp_path, "--format", "csv")[1].splitlines()))
    assert [row["name"] for row in rows] == ["vlm_lora", tiny_vlm().name]
    assert "Change --split" in cli("table", tmp_path, "--split", "val")[2]
    with pytest.raises(UserError, match="never written over"):
        run_training(tmp_path, *LORA)


@pytest.mark.slow
def test_every_family_trains_and_its_adapter_names_no_path(family, tmp_path):
    layer = "c_attn" if "gpt2" in family.name else "q_proj,v_proj,query,value"
    targets = f"model.lora.targets=[{layer}]"
    run_training(tmp_path / "run", *LORA, f"model.base={family}", targets, "monitor=val/loss")
    for file in (tmp_path / "run/model").glob("*.json"):
        assert str(family.parent) not in file.read_text()
    learned = [
        w for name, w in tuwen.load(tmp_path / "run").network.named_parameters() if "lora_B" in name
    ]
    assert learned and all(weight.any() for weight in learned)


def test_an_adapter_refuses_a_base_whose_weights_have_changed(lora_run, tmp_path):
    base, folder = shutil.copytree(tiny_vlm(), tmp_path / "base"), tmp_path / "model"
    shutil.copytree(lora_run / "model", folder)
    about = read_json(folder / "model.json")
    about["base"] = {"name": str(base), "weights_fingerprint": "0" * 32}
    write(folder / "model.json", json.dumps(about))
    with pytest.raises(UserError, match="no longer those"):
        tuwen.load(folder)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lora_run", "english_run"])
def test_fine_tuning_never_ends_worse_than_it_starts(kind, request, tmp_path, capsys):
    start = request.getfixturevalue(kind)
    settings = [*LORA, "data.photos=400"] if kind == "lora_run" else ["data.photos=400"]
    ruin = ["optimizer.lr=1", "scheduler=constant", "scheduler.warmup_steps=0"]
    metrics = run_training(tmp_path, *settings, f"init_from={start}", *ruin)
    assert metrics["val"] == pytest.approx(read_json(start / "metrics.json")["val"])
    assert "No epoch beat the starting model" in capsys.readouterr().err


def test_the_demos_model_is_whole_when_another_rank_builds_it(tmp_path, monkeypatch):
    of_rank_0 = {file.name: file.read_bytes() for file in tiny_vlm().iterdir()}
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    folder = tiny_vlm()
    assert tmp_path in folder.parents and "model.safetensors" in of_rank_0
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == of_rank_0
