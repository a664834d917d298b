import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers import run_training

from tuwen import UserError
from tuwen.cli.main import main
from tuwen.experiment import results, sweep
from tuwen.experiment.job import run_here
from tuwen.reports import curves, rendering
from tuwen.training.costs import TIMED


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, shared_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUWEN_CACHE", str(shared_folder / "cache"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("GIT_DIR", os.devnull)  # or uncommitted edits would count as a user's code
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


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """They take a quarter of a small run's time. The shared runs have theirs."""
    monkeypatch.setattr(rendering, "draw_curves", lambda history: {})


@pytest.fixture(autouse=True)
def unmeasured_costs(monkeypatch):
    """Likewise."""
    monkeypatch.setattr(results, "TIMED", 0)


@pytest.fixture
def jobs(monkeypatch):
    """The folder of each job of a sweep that trains. They run in this process, which is quicker."""
    folders = []

    def run(config):
        if not os.path.exists(f"{config.run_dir}/metrics.json"):
            folders.append(os.path.basename(config.run_dir))
        try:
            run_here(config)
        except UserError as error:
            return f"{error}\n"

    monkeypatch.setattr(sweep, "run_apart", run)
    return folders


@pytest.fixture(scope="session")
def shared_run(shared_folder, private_cache):
    def run(name, *settings):
        folder = shared_folder / name / "run"
        with FileLock(shared_folder / f"{name}.lock"), pytest.MonkeyPatch.context() as patch:
            # getfixturevalue makes a run inside a test, where both are turned off.
            patch.setattr(rendering, "draw_curves", curves.draw_curves)
            patch.setattr(results, "TIMED", TIMED)
            if not (folder / "metrics.json").exists():
                run_training(folder, "data.batch_size=8", *settings)
        return folder

    return run


@pytest.fixture(scope="session")
def english_run(shared_run):
    return shared_run("english", "data.photos=400", "trainer.max_epochs=5")


@pytest.fixture(scope="session")
def chinese_run(shared_run):
    sizes = ["data.photos=300", "trainer.max_epochs=3", "tagger.batch_size=8"]
    return shared_run("chinese", "experiment=chinese_caption_dual_att", *sizes)


@pytest.fixture(scope="session")
def gan_run(shared_run):
    sizes = ["data.photos=100", "text_encoder.max_epochs=2", "trainer.max_epochs=2"]
    return shared_run("gan", "experiment=dfgan_cbam", *sizes)


@pytest.fixture(scope="session")
def story_run(shared_run):
    sizes = ["data.photos=400", "trainer.max_epochs=5"]
    return shared_run("story", "experiment=visual_story", "scoring.tokenizer=space", *sizes)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not found:
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=quiet)


@pytest.fixture
def page(browser, request):
    """It may ask nothing of the network. TUWEN_SCREENSHOTS=FOLDER keeps a picture of its end."""
    context, outside = browser.new_context(viewport={"width": 1280, "height": 860}), []
    context.set_default_timeout(60_000)
    context.route(
        re.compile(r"^https?://(?!127\.0\.0\.1)"),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    yield (page := context.new_page())
    if folder := os.environ.get("TUWEN_SCREENSHOTS"):
        file = Path(folder, f"{request.node.name}.png")
        page.screenshot(path=file, animations="disabled", full_page=True)
    context.close()
    assert outside == []
