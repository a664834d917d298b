"""A setting that a stored run lacks had its default of conf/."""

import shutil

import pytest
import yaml
from helpers import compose, quick, read_history, run_training, write
from omegaconf import OmegaConf

from lightning_modules.adding_problem import AddingProblem
from tuwen.errors import UserError
from tuwen.experiment import composition
from tuwen.experiment.building import plain
from tuwen.experiment.train import train
from tuwen.experiment.wiring import without_wiring
from tuwen.reports.tables.runs import find_runs
from tuwen.storage import settings
from tuwen.storage.migrations import _BEST_PAINTER, _CPU_GAN, kept_defaults
from tuwen.storage.settings import deciding_settings, flatten, read_run_settings


def recorded(*overrides):
    config = OmegaConf.to_container(compose("run_dir=/run", *overrides))
    del config["hydra"]
    return plain(without_wiring(OmegaConf.create(config)))


@pytest.mark.slow
def test_a_new_setting_is_its_argument_and_its_line(tmp_path, monkeypatch, request):
    adding = ["experiment=adding_problem", "data.sequences=50", "data.held_out=9", "data.length=4"]
    old, new = tmp_path / "runs/old", tmp_path / "runs/new"
    run_training(old, *adding)

    conf = shutil.copytree(settings.CONF, tmp_path / "conf")
    file = conf / "model/adding_problem.yaml"
    write(file, file.read_text() + "epsilon: 1e-5\n")
    given, construct = [], AddingProblem.__init__

    def with_epsilon(self, *, epsilon=None, **others):
        given.append(epsilon)
        construct(self, **others)

    monkeypatch.setattr(AddingProblem, "__init__", with_epsilon)
    monkeypatch.setattr(composition, "CONF", conf)
    monkeypatch.setattr(settings, "CONF", conf)
    settings._read_conf.cache_clear()
    request.addfinalizer(settings._read_conf.cache_clear)

    def run(folder, *more):
        train(composition.ConfigLoader().compose(quick(folder, *adding, *more)))

    run(new)
    first, second = find_runs([old, new])
    assert first.settings == second.settings and given[0] == 1e-5
    with pytest.raises(UserError, match=r"model.epsilon: 1e-05 -> 0.5"):
        run(old, "model.epsilon=0.5")
    run(old, "trainer.max_epochs=2")
    assert len(read_history(old)) == 2
    assert yaml.safe_load((old / "config.yaml").read_text())["model"]["epsilon"] == 1e-5


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("experiment=dfgan data=cub", "model.discriminator_width model.projection data.tight_crop"),
        ("experiment=visual_story", "concepts.noise prose scheduler.factor optimizer.weight_decay"),
        ("objective=self_critical", "self_critical.samples callbacks.samples.count search.groups"),
    ],
)
def test_defaults_come_from_every_kind_of_file(line, names):
    config = recorded(*line.split())
    whole = deciding_settings(config)
    for name in names.split():
        *groups, last = name.split(".")
        part = config
        for group in groups:
            part = part[group]
        del part[last]
    assert deciding_settings(config) == whole


def test_what_a_run_did_without_is_not_filled_in():
    config = recorded("optimizer=adam", "callbacks.samples=null", "~callbacks.early_stopping")
    absent = ("optimizer.betas", "callbacks.samples.", "callbacks.early_", "self_critical")
    assert not [name for name in deciding_settings(config) if name.startswith(absent)]


def test_a_default_that_has_changed_is_not_taken_from_conf():
    config = recorded("experiment=dfgan", "preset=paper")
    assert config["model"].pop("gates") is True
    assert deciding_settings(config)["model.gates"] is False


def test_a_run_that_started_from_the_earlier_zh_keeps_that_model(tmp_path):
    fine_tuning = ["experiment=best_captioner", "data=flickr8k_cn"]
    today, earlier = (recorded(*fine_tuning, f"init_from={n}") for n in ("zh", "zh_flickr8k"))
    assert "siglip2" in today["backbone"]["name"]
    del earlier["data"]["sentences"]
    file = write(
        tmp_path / "config.yaml", yaml.dump(earlier | {"format_version": 1, "init_from": "zh"})
    )
    kept = kept_defaults(dict(flatten(read_run_settings(file))), dict(flatten(today)))
    assert kept == {"init_from": "zh_flickr8k", "backbone.name": "google/siglip-base-patch16-224"}


@pytest.mark.parametrize("experiment", ["dfgan_cbam", "best_painter"])
def test_without_codes_their_other_settings_decide_nothing(experiment):
    recipe = f"experiment={experiment}", "preset=cpu", "data=cub"
    today, earlier = (recorded(*recipe, "model.code_size=0") for _ in range(2))
    for name in ("code_size", "semantic_code_size", "redrawing_weight", "typical_share"):
        del earlier["model"][name]
    assert deciding_settings(earlier) == deciding_settings(today)
    assert deciding_settings(recorded(*recipe))["model.typical_share"] == 0.2


@pytest.mark.parametrize(
    ("experiment", "changes"), [("dfgan_cbam", _CPU_GAN), ("best_painter", _BEST_PAINTER)]
)
def test_a_gan_from_before_codes_keeps_its_recipe_but_not_over_a_new_setting(experiment, changes):
    today = dict(flatten(recorded(f"experiment={experiment}", "preset=cpu", "data=cub")))
    assert {name: today[name] for name in changes} == {n: new for n, (_, new) in changes.items()}
    earlier = {name: was for name, (was, _) in changes.items()} | {"trainer.max_epochs": 16}
    stored = {name: value for name, value in (today | earlier).items() if name != "model.code_size"}
    assert kept_defaults(stored, today) == earlier and not kept_defaults(today, today)
    assert "optimizer.lr" not in kept_defaults(stored, today | {"optimizer.lr": 0.01})
    assert "model.noise_size" not in kept_defaults(stored, today | {"model.noise_size": 200})
