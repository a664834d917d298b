"""`hydra.compose` gives the settings that run.py gives, or stops."""

import hydra
import pytest
from helpers import compose, write
from hydra.errors import HydraException
from omegaconf import OmegaConf

from tuwen.experiment.composition import CONF


def options(group):
    return [file.stem for file in sorted(CONF.glob(f"{group}/[!_]*.yaml"))]


def stock(*overrides):
    with hydra.initialize_config_module("conf", version_base="1.3"):
        return hydra.compose("config", overrides)


def assert_same(*overrides):
    ours = OmegaConf.to_container(compose(*overrides))
    del ours["hydra"]
    assert OmegaConf.to_container(stock(*overrides)) == ours, overrides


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
        "study=deep_nic_batch_norm preset=cpu",
        "study=gan_parts preset=demo",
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
