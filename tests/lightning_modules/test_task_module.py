"""The five papers under a user's own Trainer."""

import shutil
import sys
from dataclasses import asdict

import pytest
import torch
import yaml
from helpers import (
    MODELS,
    PROJECT,
    checkpoint,
    compose,
    instantiated,
    make_photos,
    own_trainer,
    write,
)

import tuwen
from datamodules.demo import DemoDataModule
from datamodules.folder import FolderDataModule
from lightning_modules.deep_nic import DeepNIC
from tuwen import UserError
from tuwen.captioning.stages import TaggerSettings
from tuwen.captioning.task import CaptionTask
from tuwen.experiment.building import plain
from tuwen.painting.stages import TextEncoderSettings
from tuwen.storage.loading import require_trusted
from tuwen.storytelling.stages import ConceptSettings, KnowledgeSettings, RelationSettings

TINY = {"source": "tuwen", "name": "tiny_cnn", "pretrained": False}
QUICK_TASK = {"text": {"min_count": 1}, "scoring": {"tokenizer": "space", "meteor": False}}


def comparable(batches):
    rows = [row for batch in batches for row in batch]
    return [row["picture"].tobytes() if "picture" in row else row for row in rows]


@pytest.mark.parametrize("paper", MODELS)
def test_fit_test_predict_and_load(paper, tmp_path, monkeypatch):
    settings = [f"experiment={paper}", *MODELS[paper], "data.language=en", "text.tokenizer=auto"]
    model, data = instantiated(*settings)
    trainer, file = own_trainer(max_epochs=1), str(tmp_path / "model.ckpt")
    trainer.fit(model, datamodule=data)
    trainer.save_checkpoint(file)
    (scores,) = trainer.test(model, datamodule=data, verbose=False)
    predictions = comparable(trainer.predict(model, datamodule=data))
    assert {"test/cider", "test/fd_tiny"} & scores.keys() and len(predictions) >= 4

    with monkeypatch.context() as patch:  # with no dataset and no cache
        patch.setenv("TUWEN_CACHE", str(tmp_path / "empty"))
        patch.delattr(DemoDataModule, "read")
        loaded = type(model).load_from_checkpoint(file, weights_only=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    _, again = instantiated(*settings)
    assert own_trainer().test(loaded, datamodule=again, verbose=False) == [scores]
    assert comparable(own_trainer().predict(loaded, datamodule=again)) == predictions
    loaded.export(str(tmp_path / "folder"))
    assert type(tuwen.load(tmp_path / "folder")) is type(model.pipeline)

    for each, its_data in ((model, data), (loaded, again)):  # and it trains as the first does
        own_trainer(max_steps=2, num_sanity_val_steps=0).fit(each, datamodule=its_data)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_paths_may_be_text_or_paths_and_a_runs_checkpoint_loads(tmp_path, english_run):
    captions = {f"{n}.png": ["a dog", "a cat"][n % 2] for n in range(20)}
    photos = make_photos(tmp_path, captions)
    write(tmp_path / "captions.json", captions)
    vectors = write(tmp_path / "vectors.txt", "2 2\ndog 1 0\ncat 0 1\n")
    network = {"depth": 1, "word_size": 2, "embedding_file": vectors}
    model = DeepNIC(task=CaptionTask(backbone=TINY, **QUICK_TASK), **network)
    own_trainer(fast_dev_run=True).fit(model, FolderDataModule(root=tmp_path))
    assert set(model.pipeline.vocabulary.words) == {"a", "dog", "cat"}

    best = DeepNIC.load_from_checkpoint(english_run / "checkpoints/best.ckpt")
    assert best.pipeline.caption(photos) == tuwen.load(english_run).caption(photos)


def test_a_datamodule_alone_gives_records():
    data = DemoDataModule(photos=40, batch_size=4)
    data.setup("fit")
    assert [record.split for record in next(iter(data.train_dataloader()))] == ["train"] * 4


def test_one_datamodule_serves_two_modules_in_turn():
    (first, data), (second, _) = instantiated(), instantiated("text.min_count=30")
    for module in (first, second, first):
        own_trainer(max_steps=1, limit_val_batches=1).fit(module, data)
    assert len(second.pipeline.vocabulary) < len(first.pipeline.vocabulary)
    assert next(iter(data.train_dataloader()))[0].split == "train"


def test_a_bug_in_a_users_module_keeps_its_traceback_and_a_wrong_setting_is_named():
    class Buggy(DeepNIC):
        def assemble(self, parts, width=1):
            len(width)

    task, data = instantiated()[0].task, DemoDataModule(photos=40)
    with pytest.raises(TypeError, match="has no len"):
        own_trainer().fit(Buggy(task=task), data)
    with pytest.raises(UserError, match=r"model settings are wrong.*'wide'"):
        own_trainer().fit(Buggy(task=task, wide=2), data)


def test_an_earlier_releases_checkpoint_says_how_to_open_it(tmp_path):
    file = shutil.copy(
        PROJECT / "tests/fixtures/release_0.1.0/finished/checkpoints/last.ckpt", tmp_path
    )
    with pytest.raises(UserError, match=r"tuwen\.load"):
        DeepNIC.load_from_checkpoint(file)


@pytest.mark.parametrize(
    ("experiment", "group", "settings"),
    [
        ("chinese_caption_dual_att", "tagger", TaggerSettings),
        ("dfgan_cbam", "text_encoder", TextEncoderSettings),
        ("visual_story", "relations", RelationSettings),
        ("visual_story", "concepts", ConceptSettings),
        ("visual_story", "knowledge", KnowledgeSettings),
    ],
)
def test_a_stages_defaults_are_the_papers(experiment, group, settings):
    configured = plain(compose(f"experiment={experiment}", "preset=paper")[group])
    defaults = asdict(settings())
    assert defaults.pop("backbone", {}).items() <= configured.pop("backbone", {}).items()
    assert defaults | {"module": None} == configured | {"module": None}


def test_a_checkpoint_path_brings_its_own_vocabulary_or_is_refused(english_run):
    model, other_data = instantiated("data.photos=10")
    best = english_run / "checkpoints/best.ckpt"
    with pytest.raises(UserError, match="another vocabulary"):
        own_trainer(max_epochs=9).fit(model, other_data, ckpt_path=best)
    (lines,) = own_trainer().predict(model, other_data, ckpt_path=best)
    assert lines[0]["caption"] == tuwen.load(english_run).caption(lines[0]["image"])


@pytest.mark.parametrize("target", ["os.mkdir", "tuwen.storage.files.write_text"])
def test_stored_settings_name_only_our_classes(target, english_run, tmp_path, cli):
    stored = checkpoint(english_run)
    stored["hyper_parameters"]["task"]["scheduler"] = {"_target_": target, "path": "made"}
    torch.save(stored, tmp_path / "other.ckpt")
    with pytest.raises(UserError, match="allow-custom-code"):
        DeepNIC.load_from_checkpoint(tmp_path / "other.ckpt")

    shutil.copytree(english_run / "model", tmp_path / "model")
    config = yaml.safe_load((english_run / "config.yaml").read_text())
    for group, change in (
        ("scoring", {"scores": [{"_target_": target}]}),
        ("data", {"_target_": target}),
    ):
        write(tmp_path / "config.yaml", yaml.safe_dump(config | {group: config[group] | change}))
        assert "allow-custom-code" in cli("evaluate", tmp_path)[2]


def test_a_strategy_that_trains_a_copy_is_refused():
    model, data = instantiated()
    model.trainer = trainer = own_trainer(strategy="ddp_spawn", devices=2)
    trainer.datamodule = data
    with pytest.raises(UserError, match="strategy='ddp'"):
        model.setup("fit")


def test_checking_a_stored_class_leaves_the_working_folder_off_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    require_trusted({"optimizer": {"_target_": "torch.optim.Adam"}}, allow_custom_code=False)
    assert str(tmp_path) not in sys.path
