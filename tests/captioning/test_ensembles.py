import shutil

import pytest
import torch
from helpers import MODELS, read_json, read_predictions, run_training

import tuwen
from tuwen import UserError
from tuwen.captioning.ensemble import Ensemble
from tuwen.decoding.decoder import select
from tuwen.text.vocabulary import START


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three decoders, one with a tagger, on backbones of their own."""
    folder = tmp_path_factory.mktemp("members")
    shared = ["data.language=en", "text.tokenizer=english", "scoring.tokenizer=space"]
    names = ["deep_nic", "transformer_vba_rpa", "chinese_caption_dual_att"]
    for name in names:
        run_training(folder / name, f"experiment={name}", *MODELS[name], *shared)
    return [folder / name for name in names]


def test_a_words_probability_is_the_mean_of_the_members(runs):
    members, pixels = [tuwen.load(run, "cpu") for run in runs], torch.randn(2, 3, 48, 48)
    words = torch.tensor([[START, 5, 6], [START, 7, 4], [START, 4, 4]])

    def memory_of(model):
        features, _ = model.encode(lambda backbone: backbone.encode(pixels))
        return select(model.decoder.prepare(features), torch.tensor([0, 1, 1]))

    mean = sum(m.decoder(memory_of(m), words).softmax(1) for m in members) / 3
    decoder, memory = (joint := Ensemble(members)).decoder, memory_of(joint)
    torch.testing.assert_close(decoder(memory, words).exp(), mean)
    state = decoder.start(memory)
    for position, column in enumerate(words.T):
        logits, state, *_ = decoder.step(memory, state, column)
        torch.testing.assert_close(logits.exp(), mean[position::3])


def test_an_ensemble_is_a_model_like_any_other(cli, runs, tmp_path):
    assert cli("ensemble", *runs[:2], "--out", tmp_path / "two")[0] == 0
    assert cli("ensemble", tmp_path / "two", runs[2], "--out", tmp_path / "three")[0] == 0
    shutil.rmtree(tmp_path / "two")
    model = shutil.move(tmp_path / "three", tmp_path / "模型 (1)")
    assert read_json(model / "model.json")["members"] == 3

    data = ["data=demo", "data.photos=40", "scoring.tokenizer=space", "scoring.meteor=false"]
    assert cli("evaluate", model, *data, "--out", tmp_path / "out")[0] == 0
    photos = [line["image"] for line in read_predictions(tmp_path / "out")]
    status, out, _ = cli("caption", model, *photos, "--json", "--explain", tmp_path / "why")
    assert (status, out) == (0, (tmp_path / "out/predictions.jsonl").read_text("utf-8"))
    assert len(list((tmp_path / "why").iterdir())) == len(photos)


def test_a_published_backbone_runs_once_for_all_who_share_it(runs):
    members, calls = [tuwen.load(runs[2], "cpu") for _ in range(2)], []
    for member in members:
        member.tagger.backbone, member.backbone.is_published = member.backbone, True
        member.backbone.register_forward_hook(lambda *_: calls.append(1))
    photo = read_predictions(runs[2])[0]["image"]
    together = Ensemble(members).caption(photo)
    assert len(calls) == 1 and together == members[0].caption(photo)


def test_what_cannot_be_joined_or_written_is_refused(cli, runs, chinese_run, tmp_path):
    assert (
        "Model 2 has another vocabulary"
        in cli("ensemble", runs[0], chinese_run, "--out", tmp_path / "out")[2]
    )
    assert "at least two" in cli("ensemble", runs[0], "--out", tmp_path / "out")[2]
    assert "nothing is written over" in cli("ensemble", *runs, "--out", runs[0])[2]
    assert not (tmp_path / "out").exists()
    cli("ensemble", *runs, "--out", tmp_path / "out")
    with pytest.raises(UserError, match="is an ensemble"):
        run_training(tmp_path / "run", f"init_from={tmp_path / 'out'}")
