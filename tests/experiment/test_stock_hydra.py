"""`hydra.compose` gives the settings that run.py gives, or stops."""

import os
import shutil
import subprocess
import sys
from functools import partial

import hydra
import pytest
from helpers import compose, write
from hydra.errors import HydraException
from omegaconf import OmegaConf

from recipes import stock_config
from tuwen.experiment import composition
from tuwen.storage.settings import CONF


def options(group):
    """Those that `make conf` has seen. For a newer one, Hydra stops."""
    table = (CONF / "_stock/hydra.yaml").read_text()
    names = [file.stem for file in sorted(CONF.glob(f"{group}/[!_]*.yaml"))]
    return [name for name in names if f"/has_{group}_{name}:" in table]


def stock(*overrides):
    with hydra.initialize_config_module("conf", version_base="1.3"):
        return hydra.compose("config", overrides)


def assert_same(*overrides):
    ours = OmegaConf.to_container(compose(*overrides))
    del ours["hydra"]
    assert OmegaConf.to_container(stock(*overrides)) == ours, f"{overrides}: run `make conf`"


@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_at_the_cpus_size(experiment):
    assert_same(f"experiment={experiment}", "preset=cpu")


@pytest.mark.slow
@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_with_every_other_preset(experiment):
    for more in ("preset=demo", "preset=paper", "data=coco"):
        assert_same(f"experiment={experiment}", more)


@pytest.mark.parametrize(
    "line",
    [
        "experiment=deep_nic preset=paper optimizer=adam",
        "experiment=nic preset=paper optimizer=adam",
        "experiment=deep_nic preset=cpu optimizer=adamw scheduler=step backbone=regions",
        "experiment=chinese_caption_dual_att preset=demo data=coco model=chinese_caption_dual_att",
        "experiment=adding_problem preset=cpu trainer=mixed data=adding logger=none",
        "experiment=dfgan_cbam preset=cpu callbacks=pictures debug=one_batch",
        "experiment=deep_nic preset=cpu objective=self_critical optimizer.lr=0.5",
        "experiment=deep_nic preset=cpu objective=self_critical",
        "experiment=nic preset=paper model=transformer_vba_rpa",
        "study=deep_nic_batch_norm preset=cpu optimizer=adam",
        "study=gan_parts preset=demo",
        "preset=cpu data=coco",
        *(f"study={name} preset=cpu" for name in options("study")),
    ],
)
@pytest.mark.slow
def test_later_wins(line):
    assert_same(*line.split())


def test_a_preset_that_would_follow_from_the_data_must_be_named():
    with pytest.raises(HydraException, match="name_the_preset"):
        stock("experiment=deep_nic", "optimizer=adam")


def test_an_own_experiment_stops(tmp_path):
    write(tmp_path / "experiment/mine.yaml", "# @package _global_\nname: mine")
    with pytest.raises(HydraException, match="ConfigLoader"):
        stock(f"hydra.searchpath=[file://{tmp_path}]", "experiment=mine", "data=coco")


@pytest.mark.slow
def test_a_new_experiment_is_one_file(tmp_path, monkeypatch):
    conf = shutil.copytree(CONF, tmp_path / "conf", ignore=shutil.ignore_patterns("study"))
    for file in conf.glob("experiment/*"):  # only to save time
        file.unlink()
    (conf / "study").mkdir()
    choices = "defaults: [{override /optimizer: sgd}, {override /data: coco}]"
    write(conf / "experiment/mine.yaml", f"# @package _global_\n{choices}\noptimizer: {{lr: 0.7}}")
    monkeypatch.setattr(composition, "CONF", conf)
    with hydra.initialize_config_dir(str(conf), version_base="1.3"):
        with pytest.raises(HydraException, match="run_make_conf"):
            hydra.compose("config", ["experiment=mine"])
        stock_config.generate(conf)
        for typed, lr in [([], 0.7), (["optimizer=sgd"], 0.2), (["preset=demo"], 0.004)]:
            ours = composition.ConfigLoader().compose(["experiment=mine", *typed])
            theirs = hydra.compose("config", ["experiment=mine", *typed])
            assert ours.optimizer == theirs.optimizer and theirs.optimizer.lr == lr
            assert theirs.data.name == "coco"


@pytest.mark.slow
def test_our_configs_are_found_beside_a_users_own(tmp_path):
    """With the files that `pip install -e` puts in site-packages."""
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "project"
    shutil.copytree(CONF, source / "conf")
    for name in ("pyproject.toml", "README.md", "tuwen/__init__.py"):
        write(source / name, (CONF.parent / name).read_text())
    write(project / "conf/config.yaml", "another: program")
    python = partial(subprocess.run, check=True, env=os.environ | {"PYTHONPATH": ""})
    build = "from setuptools.build_meta import build_editable; build_editable('.')"
    python([sys.executable, "-c", build], cwd=source)
    shutil.unpack_archive(next(source.glob("*.whl")), site, "zip")
    example = (
        f"import site, hydra; site.addsitedir({str(site)!r})\n"
        "with hydra.initialize_config_module('conf', version_base='1.3'):\n"
        "    assert hydra.compose('config', ['experiment=nic', 'preset=demo']).name == 'nic'"
    )
    python([sys.executable, "-c", example], cwd=project)
