import os
import shutil
import sys

import pytest
import torch
from helpers import run_training

from tuwen.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUWEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for kind in ("DATA", "CACHE", "CONFIG"):
            patch.setenv(f"WANDB_{kind}_DIR", str(tmp_path_factory.mktemp("wandb")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUWEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tuwen", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def needs_java():
    if not shutil.which("java"):
        pytest.skip("Java is not installed")


@pytest.fixture
def no_java(monkeypatch):
    folders = os.environ["PATH"].split(os.pathsep)
    without = [folder for folder in folders if not shutil.which("java", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(without))


@pytest.fixture(scope="session")
def english_run(tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("english") / "run"
    run_training(folder, "data.photos=400", "data.batch_size=8", "trainer.max_epochs=5")
    return folder


@pytest.fixture(scope="session")
def chinese_run(tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("chinese") / "run"
    settings = [
        "data.photos=300",
        "data.batch_size=8",
        "trainer.max_epochs=3",
        "tagger.batch_size=8",
    ]
    run_training(folder, "experiment=chinese_caption_dual_att", *settings)
    return folder


@pytest.fixture(scope="session")
def gan_run(tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("gan") / "run"
    settings = ["data.photos=300", "data.batch_size=8", "text_encoder.batch_size=12"]
    run_training(folder, "experiment=dfgan_cbam", *settings, "trainer.max_epochs=10")
    return folder


@pytest.fixture(scope="session")
def story_run(tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("story") / "run"
    run_training(
        folder,
        "experiment=visual_story",
        "scoring.tokenizer=space",
        "data.photos=400",
        "data.batch_size=8",
        "trainer.max_epochs=5",
    )
    return folder
