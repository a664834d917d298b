import multiprocessing

import pytest
import torch
from helpers import (
    STILL,
    make_photos,
    own_trainer,
    prepared,
    read_history,
    read_json,
    read_predictions,
    run_training,
    weights,
    write,
)

import tuwen
from lightning_modules.captioning import CaptioningModule
from tuwen import UserError


def test_the_demo_learns_and_fills_its_folder(english_run):
    names = {
        "config.yaml",
        "history.csv",
        "checkpoints",
        "predictions.jsonl",
        "report.html",
        "model",
    }
    assert names <= {path.name for path in english_run.iterdir()}
    metrics, history = read_json(english_run / "metrics.json"), read_history(english_run)
    assert metrics["test"]["cider"] > 300
    assert metrics["val"]["cider"] == pytest.approx(
        max(float(r["val/cider"]) for r in history), abs=1e-3
    )
    assert (metrics["protocol"]["test"]["photos"], len(history)) == (40, 5)
    lengths = [len(line["caption"].split()) for line in read_predictions(english_run)]
    assert metrics["habits"]["test"]["length"] == pytest.approx(sum(lengths) / 40, abs=0.01)


def test_checkpoints_load_without_pickle_and_the_best_is_exported(english_run):
    best, last = (
        torch.load(english_run / f"checkpoints/{n}.ckpt", weights_only=True)
        for n in ("best", "last")
    )
    torch.testing.assert_close(best["state_dict"], weights(english_run), atol=0, rtol=0)
    assert (last["epoch"], last["format_version"]) == (4, 1)


@pytest.mark.slow
def test_seed_0_is_a_seed(tmp_path, empty_cache):
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        run_training(tmp_path / name, f"seed={seed}")
    first, again, other = (weights(tmp_path / name) for name in ("first", "again", "other"))
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    assert not torch.equal(first["decoder.output.weight"], other["decoder.output.weight"])


@pytest.mark.parametrize(
    "experiment", ["deep_nic", "transformer_vba_rpa", "chinese_caption_dual_att"]
)
@pytest.mark.slow
def test_five_overfitted_captions_come_back(tmp_path, experiment):
    captions = ["a dog runs", "a cat sleeps", "two birds fly", "a dog eats food", "one zebra"]
    photos = make_photos(tmp_path, [f"{n}.png" for n in range(6)])
    rows = [f"{n}.png,{caption},train\n" for n, caption in enumerate(captions)]
    write(tmp_path / "captions.csv", f"image,caption,split\n{''.join(rows)}5.png,a unicorn,test")
    data = ["data=folder", f"data.root={tmp_path}", "preset=demo", "debug=overfit"]
    length = [
        "trainer.max_epochs=75",
        "trainer.check_val_every_n_epoch=75",
        "callbacks.last_checkpoint=null",
    ]
    run_training(
        tmp_path / "run", f"experiment={experiment}", *data, *length, "scoring.tokenizer=space"
    )
    model = tuwen.load(tmp_path / "run")
    assert model.caption(photos[:5]) == captions
    assert model.vocabulary.words[-1] == "zebra" and "unicorn" not in model.vocabulary.words


def fit(module, data, **settings):
    own_trainer(num_sanity_val_steps=0, **settings).fit(module, data)


def test_frozen_parts_stay_as_they_are_and_recurrent_weights_stay_bounded():
    module, data = prepared(
        "backbone.finetune=false", "model.recurrent_bound=0.1", "optimizer.lr=1"
    )
    frozen = torch.nn.ModuleList([module.backbone, module.decoder.embedding])
    before = {name: tensor.clone() for name, tensor in frozen.state_dict().items()}
    fit(module.train(), data, max_epochs=2)
    torch.testing.assert_close(frozen.state_dict(), before, atol=0, rtol=0)
    assert [unit.cell.u.abs().max().item() for unit in module.decoder.units] == pytest.approx(
        [0.1] * 3
    )


@pytest.mark.parametrize(
    ("experiment", "shape"),
    [
        ("deep_nic", (2048, 1, 2048)),
        ("chinese_caption_dual_att", (2048, 64, 2048)),
        ("transformer_vba_rpa", (2048, 49, 2048)),
    ],
)
@pytest.mark.slow
def test_the_papers_size_takes_a_step(experiment, shape):
    random_weights = ["backbone.pretrained=false", "backbone.finetune=true"]
    small_stage = ["tagger.share_backbone=false", "tagger.backbone.source=tuwen"]
    small_stage += ["tagger.backbone.name=tiny_cnn", "tagger.backbone.pretrained=false"]
    small_stage += ["tagger.backbone.image_size=null", "tagger.max_epochs=1"]
    module, data = prepared(
        *(f"experiment={experiment}", "preset=paper", "data.batch_size=2", *random_weights),
        *small_stage * (experiment == "chinese_caption_dual_att"),
    )
    before = module.decoder.output.weight.clone()
    fit(module, data, max_steps=1, limit_val_batches=0)
    assert module.backbone.shape == shape
    assert module.decoder.output.weight.isfinite().all()
    assert not torch.equal(module.decoder.output.weight, before)


@pytest.mark.parametrize(
    "settings",
    [
        ["experiment=nic", "trainer.precision=bf16-mixed", "backbone.precision=bfloat16"],
        [
            "experiment=transformer",
            "data.language=zh",
            "text.tokenizer=jieba",
            "scoring.tokenizer=char",
            "optimizer=ranger",
        ],
        ["experiment=sca_cnn", "backbone.finetune=false", "logger=none", "debug=profile"],
        ["experiment=cs_nic", "text.tokenizer=char", "debug=one_batch", "data.photos=10"],
    ],
    ids=lambda settings: settings[0],
)
@pytest.mark.slow
def test_baselines_run_and_their_exports_repeat_their_captions(tmp_path, settings):
    run_training(tmp_path / "run", *settings)
    lines = read_predictions(tmp_path / "run")
    captions = tuwen.load(tmp_path / "run").caption([line["image"] for line in lines])
    assert captions == [line["caption"] for line in lines]


@pytest.mark.slow
def test_a_run_says_what_it_started_from_and_that_its_warm_up_is_too_long(
    tmp_path, english_run, capsys
):
    metrics = run_training(
        tmp_path, f"init_from={english_run}/model", "data.photos=400", "trainer.max_steps=2"
    )
    before = read_json(english_run / "metrics.json")["val"]
    assert metrics["model"]["started_from"] == {"name": "run", "val": pytest.approx(before)}
    assert "from the model `run`" in (tmp_path / "model/README.md").read_text()
    notes = capsys.readouterr().err
    assert "val before training" in notes and "2 steps end before scheduler.warmup_steps" in notes


@pytest.mark.slow
def test_a_start_from_saved_weights_uses_the_new_rate(tmp_path, english_run):
    rate = ["optimizer.lr=1e-9", "scheduler=constant", "scheduler.warmup_steps=0"]
    run_training(tmp_path / "run", f"init_from={english_run}", *rate)
    assert float(read_history(tmp_path / "run")[0]["lr"]) == 1e-9
    for name in (
        "decoder.output.weight",
        "decoder.embedding.weight",
        "backbone.trunk.network.0.0.weight",
    ):
        torch.testing.assert_close(weights(tmp_path / "run")[name], weights(english_run)[name])
    for other_model in ("model.depth=2", "model.photo_every_step=false"):
        with pytest.raises(UserError, match="does not fit"):
            run_training(tmp_path / "other", f"init_from={english_run}", other_model)


@pytest.mark.parametrize(
    ("limit", "steps"),
    [
        ("max_steps=2", 2),
        ("max_steps=7", 7),
        ("check_val_every_n_epoch=2", 12),
    ],
)
@pytest.mark.slow
def test_the_last_step_is_validated(tmp_path, limit, steps):
    length = ["data.batch_size=8", "trainer.max_epochs=3", f"trainer.{limit}"]
    run_training(tmp_path / "run", *length)
    assert torch.load(tmp_path / "run/checkpoints/last.ckpt")["global_step"] == steps


@pytest.mark.slow
def test_a_run_that_time_ends_is_validated_and_exported(tmp_path):
    endless = ["trainer.max_epochs=99999", "trainer.check_val_every_n_epoch=99999"]
    run_training(tmp_path / "run", *endless, "trainer.max_time=00:00:00:01")
    assert read_history(tmp_path / "run")[-1]["val/cider"]


@pytest.mark.slow
def test_training_stops_early(tmp_path):
    run_training(
        tmp_path / "run", *STILL, "trainer.max_epochs=9", "callbacks.early_stopping.patience=2"
    )
    assert len(read_history(tmp_path / "run")) == 3


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_model(tmp_path, monkeypatch):
    step = CaptioningModule.training_step

    def diverge(self, *arguments):
        return step(self, *arguments) * (torch.nan if self.current_epoch else 1)

    monkeypatch.setattr(CaptioningModule, "training_step", diverge)
    with pytest.raises(UserError, match="NaN"):
        run_training(tmp_path / "run", "trainer.max_epochs=3")
    assert torch.load(tmp_path / "run/checkpoints/last.ckpt")["epoch"] == 0
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "run").values())


WRONG_SETTINGS = """
    model.cell=lstn model.depth=0 model.batch_norm=maybe +model.wings=2 optimizer.lr=-1
    data.batch_size=0 seed=abc search.top_p=much monitor=cider text.min_count=9999
    scoring.tokenizer=bpe backbone.image_size=0 trainer.max_epochs=0 trainer.max_time=60
    trainer.precision=7 trainer.precision=bf16-true trainer.limit_val_batches=0
"""


@pytest.mark.parametrize("setting", WRONG_SETTINGS.split())
def test_a_wrong_setting_is_named_and_leaves_no_folder(tmp_path, setting):
    key = setting.partition("=")[0].rpartition(".")[2]
    with pytest.raises(UserError, match=f"(?i){'learning rate' if key == 'lr' else key}"):
        run_training(tmp_path / "run", setting)
    assert not (tmp_path / "run").exists()


def test_an_earlier_run_is_never_written_over(english_run):
    before = (english_run / "metrics.json").stat().st_mtime_ns
    with pytest.raises(UserError, match="not empty"):
        run_training(english_run)
    assert (english_run / "metrics.json").stat().st_mtime_ns == before


@pytest.mark.slow
def test_loader_workers_can_be_spawned(tmp_path):
    method = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        metrics = run_training(tmp_path / "run", "data.num_workers=1", "backbone.finetune=false")
    finally:
        multiprocessing.set_start_method(method, force=True)
    assert metrics["protocol"]["test"]["photos"] == 4
