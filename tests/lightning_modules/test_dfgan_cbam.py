from itertools import count

import numpy as np
import pytest
import torch
from helpers import (
    PROJECT,
    checkpoint,
    compose,
    own_trainer,
    prepared,
    quick,
    read_history,
    read_json,
    run_python,
    run_training,
    write,
)
from PIL import Image
from pytorch_lightning.loggers import CSVLogger
from safetensors.torch import load_file

import tuwen
from tuwen import UserError
from tuwen.hardware import has_fast_bfloat16
from tuwen.painting import losses
from tuwen.painting import losses as painting_losses

GAN = ["experiment=dfgan_cbam", "text_encoder.max_epochs=1", "data.batch_size=8", "model.width=4"]


def test_the_papers_recipes():
    def recipe(data, *more):
        config = compose("experiment=dfgan_cbam", f"data={data}", *more)
        return config.trainer.max_epochs, config.data.batch_size, config.model.cbam

    assert [recipe("cub"), recipe("coco2017")] == [(500, 24, True), (300, 12, True)]
    assert recipe("coco", "experiment=dfgan", "data.batch_size=2") == (300, 2, False)


def test_ten_steps_update_each_network_ten_times(tmp_path, monkeypatch):
    images = []
    monkeypatch.setattr(CSVLogger, "log_image", lambda *a, step: images.append(step), raising=False)
    length = [
        "trainer.max_epochs=9",
        "trainer.max_steps=10",
        "optimizer.lr=0.0001",
        "trainer.check_val_every_n_epoch=9",
    ]
    run_training(tmp_path / "run", *GAN, *length, "model.discriminator_lr_scale=4")
    saved = checkpoint(tmp_path / "run")
    for optimizer, rate in zip(saved["optimizer_states"], [1e-4, 4e-4], strict=True):
        assert {int(state["step"]) for state in optimizer["state"].values()} == {10}
        (group,) = optimizer["param_groups"]
        assert (group["lr"], list(group["betas"])) == (rate, [0, 0.9])
    assert (saved["global_step"], saved["format_version"], images) == (10, 1, [4, 10])

    exported = load_file(tmp_path / "run/model/weights.safetensors")["generator.start.weight"]
    assert torch.equal(exported, saved["state_dict"]["averaged.start.weight"])
    assert not torch.equal(exported, saved["state_dict"]["generator.start.weight"])


@pytest.mark.slow
def test_the_penalty_is_differentiated_outside_autocast(tmp_path, monkeypatch):
    penalty, casting = losses.one_way_penalty, []

    def watched(*arguments):
        value = penalty(*arguments)
        value.register_hook(lambda _: casting.append(torch.is_autocast_enabled("cpu")))
        return value

    monkeypatch.setattr(losses, "one_way_penalty", watched)
    run_training(tmp_path / "run", *GAN, "trainer.precision=bf16-mixed", "model.penalty_every=2")
    assert casting == [False, False]  # of four steps


@pytest.mark.slow
def test_red_is_drawn_red_and_blue_blue(tmp_path):
    captions = {f"{n}.png": ["red", "blue"][n % 2] for n in range(60)}
    for number, (name, colour) in enumerate(captions.items()):
        rgb = (200, 40 + number, 40) if colour == "red" else (40, 40 + number, 200)
        Image.new("RGB", (32, 32), rgb).save(tmp_path / name)
    write(tmp_path / "captions.json", captions)
    data = ["data=folder", f"data.root={tmp_path}", "preset=demo", "text_encoder.max_epochs=5"]
    data += ["data.group_copies=false", "data.seen_photos=score"]  # plain colours look alike
    length = ["trainer.max_epochs=30", "trainer.check_val_every_n_epoch=30"]
    run_training(tmp_path / "run", *GAN, *data, *length)
    red, blue = np.array(tuwen.load(tmp_path / "run").draw(["red", "blue"])).mean((1, 2))
    assert red[0] > red[2] + 50 and blue[2] > blue[0] + 50


@pytest.mark.slow
def test_r_precision_stands_beside_real_photos_and_chance(tmp_path):
    import transformers
    from test_story_network import TOKENS

    folder = tmp_path / "little-siglip"
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = sizes | {"vocab_size": TOKENS.tokenizer.get_vocab_size()}
    config = transformers.SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 32})
    transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=TOKENS.tokenizer, pad_token="<pad>", model_max_length=64
    ).save_pretrained(folder)

    fewer = "scoring.r_precision_samples=7"  # than the eight that the distances use
    metrics = run_training(tmp_path / "en", *GAN, f"scoring.r_precision={folder}", fewer)
    protocol, baselines = metrics["protocol"]["test"], metrics["baselines"]["test"]
    assert [protocol[f"r_precision_{key}"] for key in ("samples", "candidates")] == [7, 6]
    assert baselines["chance"]["r_precision"] == pytest.approx(100 / 6, abs=1e-3)
    assert "r_precision" in metrics["test"].keys() & baselines["real"].keys()

    teacher = [
        "backbone.source=transformers",
        f"backbone.name={folder}",
        "backbone.pretrained=true",
    ]
    for settings, reason in ((["data.language=zh"], "English only"), (teacher, "took part")):
        metrics = run_training(tmp_path / reason, *GAN, f"scoring.r_precision={folder}", *settings)
        assert reason in metrics["protocol"]["test"]["absent"]["r_precision"]


@pytest.mark.slow
def test_the_baseline_and_the_switches_leave_their_parts_out(tmp_path):
    switches = ["experiment=dfgan", "model.penalty=false", "model.average=0", "data.augment=true"]
    mixed = ["trainer.precision=bf16-mixed", "model.augment=[colour,translation,cutout]"]
    run_training(tmp_path / "run", *GAN, *switches, *mixed, "data.language=zh")
    names = " ".join(checkpoint(tmp_path / "run")["state_dict"])
    assert not any(part in names for part in ("cbam", "augment", "averaged"))
    assert not {"train/penalty", "train/kl"} & read_history(tmp_path / "run")[0].keys()
    assert tuwen.load(tmp_path / "run").draw("一个红色的圆形")[0].size == (32, 32)


@pytest.mark.slow
def test_a_seed_repeats_a_run_and_the_text_encoder_trains_once(tmp_path, empty_cache, capsys):
    runs = [
        run_training(tmp_path / str(n), *GAN, f"seed={seed}") for n, seed in enumerate([0, 0, 1])
    ]
    assert runs[0]["test"] == runs[1]["test"] != runs[2]["test"]
    assert capsys.readouterr().err.count("Training the text_encoder") == 1


@pytest.mark.slow
def test_a_nan_loss_stops_the_gan_and_keeps_the_last_good_weights(tmp_path, monkeypatch):
    losses, hinge = count(), painting_losses.hinge_loss

    def diverge(*scores):
        return hinge(*scores) * (torch.nan if next(losses) > 4 else 1)

    monkeypatch.setattr(painting_losses, "hinge_loss", diverge)
    with pytest.raises(UserError, match="NaN"):
        run_training(tmp_path / "run", *GAN, "trainer.max_epochs=3")
    kept = checkpoint(tmp_path / "run")
    assert kept["epoch"] == 0 and all(t.isfinite().all() for t in kept["state_dict"].values())


@pytest.mark.slow
def test_a_frozen_transformer_is_named_and_not_stored(tmp_path, monkeypatch, capsys):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "red", "circle"]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    monkeypatch.chdir(tmp_path)
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained("little")
    BertModel(BertConfig(vocab_size=8, **sizes)).save_pretrained("little")
    run_training(
        tmp_path / "run", *GAN, "text_encoder.source=transformers", "text_encoder.name=little"
    )
    assert not any("text" in name for name in load_file("run/model/weights.safetensors"))
    tuwen.load("run").draw("a red Zebra")
    assert "'a red Zebra': Zebra." in capsys.readouterr().err
    BertModel(BertConfig(vocab_size=8, **sizes)).save_pretrained("little")
    with pytest.raises(UserError, match="no longer those"):
        tuwen.load("run")


@pytest.mark.parametrize(
    "setting",
    [
        *("model.image_size=48", "model.augment=[blur]", "model.average=1", "monitor=val/cider"),
        *(
            "model.penalty_every=0",
            "scoring.network=vgg",
            "scoring.samples=1",
            "text_encoder.size=7",
        ),
        *("trainer.gradient_clip_val=1", "text_encoder.name=bert", "text_encoder.batch_size=1"),
    ],
)
@pytest.mark.slow
def test_a_wrong_setting_is_named_before_any_training(tmp_path, setting, capsys):
    with pytest.raises(UserError, match=setting.partition("=")[0].rpartition(".")[2]):
        run_training(tmp_path / "run", *GAN, setting)
    assert not (tmp_path / "run").exists() and "Training" not in capsys.readouterr().err


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.slow
def test_the_papers_size_takes_a_step(tmp_path, precision):
    if precision != "32-true" and not has_fast_bfloat16(torch.device("cpu")):
        pytest.skip("emulated bfloat16 would take minutes")
    small_stages = ["backbone=tiny_cnn", "scoring.network=tiny", "scoring.r_precision=null"]
    settings = [
        *GAN[:2],
        "preset=paper",
        "data.batch_size=1",
        "data.photos=20",
        f"trainer.precision={precision}",
        *small_stages,
    ]
    module, data = prepared(*settings)
    layers = [module.generator.start, module.discriminator.trunk[0]]
    before = [layer.weight.clone() for layer in layers]
    steps = {"max_steps": 1, "limit_val_batches": 0}
    own_trainer(precision=precision, **steps).fit(module, data)
    assert (module.generator.image_size, module.generator.start.out_features) == (256, 512 * 4 * 4)
    for layer, weight in zip(layers, before, strict=True):
        assert layer.weight.isfinite().all() and not torch.equal(layer.weight, weight)


SPY = """
import torch
from pytorch_lightning import Callback

class Spy(Callback):
    def on_train_start(self, trainer, module):
        self.noise = []
        module.generator.register_forward_pre_hook(lambda _, inputs: self.noise.append(inputs[1]))

    def on_train_end(self, trainer, module):
        torch.save([self.noise[0], module.state_dict()], f"rank{trainer.global_rank}.pt")
"""


@pytest.mark.slow
def test_two_processes_have_different_noise_and_equal_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "spy.py", SPY).parent))
    more = ["trainer.devices=2", "data.photos=70", "+callbacks.spy._target_=spy.Spy"]
    result = run_python(
        PROJECT / "run.py", *quick("run", *GAN, *more, "scoring.val_samples=7"), cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    (noise, weights), (other_noise, other_weights) = (
        torch.load(tmp_path / f"rank{n}.pt") for n in "01"
    )
    assert not torch.equal(noise, other_noise)
    torch.testing.assert_close(weights, other_weights, atol=0, rtol=0)
    final = read_json(tmp_path / "run/metrics.json")["val"]["fd_tiny"]
    assert float(read_history(tmp_path / "run")[0]["val/fd_tiny"]) == pytest.approx(final, rel=1e-2)
