"""Scheduled sampling, weight averaging, a growing vocabulary and fused updates."""

import shutil
from functools import partial

import pytest
import torch
import yaml
from helpers import STILL, checkpoint, make_photos, read_history, run_training, weights, write
from pytorch_lightning import LightningModule

import tuwen
from lightning_modules import captioning
from tuwen import UserError
from tuwen.captioning.batches import PhotoReader
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.scheduled_sampling import with_own_words
from tuwen.data.records import Record
from tuwen.text.vocabulary import PAD, START
from tuwen.training.optimization import Optimization
from tuwen.vision.features import Features, FeatureShape


def test_scheduled_sampling_replaces_a_share_of_words_by_the_one_predicted_there():
    words = torch.tensor([[START, 4, 5, 6, PAD]]).repeat(1000, 1)

    def ten_higher(memory, words):
        return 99 * torch.eye(20)[words[words != PAD] + 10]

    mixed = with_own_words(ten_higher, {}, words, 0.25)
    seen = [set(column.tolist()) for column in mixed.T]
    assert seen == [{START}, {4, 11}, {5, 14}, {6, 15}, {PAD}]
    assert (mixed != words).sum().item() / 3000 == pytest.approx(0.25, abs=0.03)


def test_scheduled_sampling_costs_no_weight_its_gradient_in_bfloat16():
    decoder = DeepNICDecoder(9, FeatureShape(3, 1, 1), depth=1, hidden_size=4)
    with torch.autocast("cpu", torch.bfloat16):
        memory = decoder.prepare(Features(torch.randn(1, 3), torch.zeros(1, 1, 1)))
        words = with_own_words(decoder, memory, torch.tensor([[START, 4, 5]]), 0.5)
        decoder(memory, words).sum().backward()
    assert all(weight.grad is not None for weight in decoder.parameters())


def test_the_share_grows_with_each_step_and_validation_has_none(tmp_path, monkeypatch):
    shares = []

    def watch(decoder, memory, words, share):
        shares.append(share)
        return words

    monkeypatch.setattr(captioning, "with_own_words", watch)
    run_training(tmp_path, "scheduled_sampling=0.4", "data.batch_size=8")
    assert shares == pytest.approx([0, 0.1, 0.2, 0.3])


@pytest.mark.slow
def test_the_average_is_exported_and_training_keeps_its_own_weights(tmp_path, monkeypatch):
    settings = ["data.batch_size=8", "trainer.max_epochs=2", "monitor=val/loss"]
    run_training(tmp_path / "plain", *settings)
    steps, name = [], "decoder.output.bias"

    def watch(module, *_):
        steps.append(module.state_dict()[name].clone())

    monkeypatch.setattr(LightningModule, "on_train_batch_start", watch)
    run_training(tmp_path / "run", *settings, "weight_averaging=0.3")
    last, plain = (checkpoint(tmp_path / run)["state_dict"] for run in ("run", "plain"))
    torch.testing.assert_close(last, plain, atol=0, rtol=0)
    average, *later = *steps, last[name]
    for decay, weight in zip([1 / 10, 2 / 11, 3 / 12, *[0.3] * 5], later, strict=True):
        average = decay * average + (1 - decay) * weight
    torch.testing.assert_close(weights(tmp_path / "run")[name], average)
    assert not torch.allclose(average, last[name])


@pytest.mark.slow
def test_a_vocabulary_grows_and_the_old_words_keep_their_weights(tmp_path, english_run):
    make_photos(tmp_path, ["a.png", "b.png", "c.png"])
    write(tmp_path / "captions.csv", "image,caption\n" + "".join(f"{n}.png,a yak\n" for n in "abc"))
    settings = ["data=folder", f"data.root={tmp_path}", "preset=demo", "text.min_count=1"]
    settings += [f"init_from={english_run}", "text.grow_vocabulary=true", "monitor=val/loss"]
    run_training(tmp_path / "still", *settings, "optimizer.lr=0")
    old, new = (tuwen.load(run) for run in (english_run, tmp_path / "still"))
    assert new.vocabulary.words == [*old.vocabulary.words, "yak"]
    for name in ("embedding.weight", "output.weight", "output.bias"):
        assert new.decoder.state_dict()[name][:-1].equal(old.decoder.state_dict()[name])

    frozen = new.decoder.embedding.weight
    assert (frozen[-1] - frozen[:-1].mean(0)).norm() > 0.5 * frozen[:-1].std(0).norm()

    longer = ["trainer.max_epochs=30", "trainer.check_val_every_n_epoch=30", "optimizer.lr=0.01"]
    run_training(tmp_path / "run", *settings, *longer, "scheduler.warmup_steps=0")
    assert read_history(tmp_path / "run")[-1]["train/accuracy"] == "100"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["scheduled_sampling=0.5", "optimizer.lr=1e30", "data.batch_size=8"], "became NaN"),
        (["scheduled_sampling=0.5", "trainer.max_epochs=-1"], "towards the last step"),
        (["weight_averaging=0.9", "callbacks.weight_averaging=null"], "Set weight_averaging"),
        (["callbacks.weight_averaging.decay=0.9"], "Set weight_averaging"),
    ],
)
def test_what_would_do_nothing_or_crash_is_explained(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path, *settings)


def test_a_run_from_before_a_setting_is_the_same_run(cli, tmp_path):
    run_training(tmp_path / "new", *STILL)
    old = shutil.copytree(tmp_path / "new", tmp_path / "old")
    text = (old / "config.yaml").read_text().replace(str(tmp_path / "new"), str(old))
    config = yaml.safe_load(text)
    added = ("trainer.num_nodes", "scheduled_sampling", "weight_averaging", "scoring.scores")
    added += ("scheduler.warmup_share", "text.grow_vocabulary", "search.groups", "search.diversity")
    for name in (*added, "callbacks.weight_averaging"):
        group, _, key = name.rpartition(".")
        del (config[group] if group else config)[key]
    write(old / "config.yaml", yaml.safe_dump(config))
    assert cli("table", tmp_path)[1].count("deep_nic") == 1
    run_training(old, *STILL, "trainer.max_epochs=2")
    assert len(read_history(old)) == 2


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_fused_updates_equal_plain_ones(kind):
    results, pictures = [], torch.randn(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    for chosen in ({}, {"foreach": False}):
        torch.manual_seed(0)
        layer = torch.nn.Conv2d(3, 4, 3)
        factory = partial(kind, lr=0.01, weight_decay=0.1, **chosen)
        optimizer = Optimization(factory).build(layer)
        assert bool(optimizer.param_groups[0]["fused"]) == (not chosen)
        for _ in range(5):
            optimizer.zero_grad()
            layer(pictures).square().sum().backward()
            optimizer.step()
        results.append(layer.state_dict())
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("caption", "is_augmented"),
    [("a bright dog", True), ("A dog on the Left.", False), ("狗在右边", False)],
)
def test_a_photo_is_not_flipped_if_its_caption_names_a_side(caption, is_augmented):
    read = PhotoReader(lambda _, augment: torch.tensor(augment))
    assert read([Record("a", None, ("a dog", caption))], augment=True).item() == is_augmented
