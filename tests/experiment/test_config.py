import copy
import json

import pytest
from helpers import compose, write
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from tuwen import UserError
from tuwen.experiment.composition import CONF, ConfigLoader
from tuwen.experiment.launch import main
from tuwen.experiment.overrides import quote_override
from tuwen.storage.migrations import kept_defaults
from tuwen.training.optimization import Schedule


def test_later_wins_experiment_preset_study_command_line(tmp_path):
    study = (
        "# @package _global_\ndefaults:\n  - override /backbone: resnet18\noptimizer: {lr: 0.07}\n"
    )
    write(tmp_path / "study/mine.yaml", study)
    layers = [
        ["experiment=deep_nic", "data=coco"],
        ["preset=cpu"],
        ["study=mine"],
        ["backbone=alexnet", "optimizer.lr=0.5"],
    ]
    found = []
    for count in range(1, 5):
        config = ConfigLoader(tmp_path).compose(
            [line for layer in layers[:count] for line in layer][::-1]
        )
        found.append((config.backbone.name, config.optimizer.lr))
    cpu = compose("experiment=deep_nic", "preset=cpu").optimizer.lr
    assert found == [
        ("inception_v3", 0.2),
        ("facebook/dinov2-small", cpu),
        ("resnet18.a1_in1k", 0.07),
        ("alexnet", 0.5),
    ]


def test_a_group_on_the_command_line_beats_a_presets_values_and_keeps_the_rest():
    config = compose(
        "experiment=deep_nic", "preset=cpu", "optimizer=ranger", "data=coco", "trainer=cpu"
    )
    preset = compose("experiment=deep_nic", "preset=cpu")
    assert config.optimizer.lr == 0.0004 != preset.optimizer.lr
    assert (config.data.batch_unit, config.trainer.max_epochs) == (
        "photo",
        preset.trainer.max_epochs,
    )


@pytest.mark.parametrize(
    "experiment",
    [
        *("deep_nic", "nic", "transformer_vba_rpa", "transformer", "dfgan_cbam", "dfgan"),
        *("chinese_caption_dual_att", "cs_nic", "sca_cnn", "soft_attention", "adaptive_attention"),
        *("visual_story", "story_from_concepts"),
    ],
)
@pytest.mark.slow
def test_the_preset_follows_the_data(experiment):
    def backbone(*overrides):
        return compose(f"experiment={experiment}", *overrides).backbone.source

    assert (backbone(), backbone("data=coco")) == ("tuwen", "torchvision")
    assert backbone("preset=cpu") in ("transformers", "timm")


def test_loras_base_follows_the_data():
    demo, real = (compose("experiment=vlm_lora", f"data={name}") for name in ("demo", "coco"))
    assert demo.model.base == "tiny_vlm" and "SmolVLM" in real.model.base


def test_the_best_captioner_has_its_size_with_no_preset_named():
    plain, cpu = (
        compose("experiment=best_captioner", "data=flickr8k", "run_dir=a", *more)
        for more in ([], ["preset=cpu"])
    )
    assert {**plain, "hydra": None} == {**cpu, "hydra": None}
    assert "siglip" in plain.backbone.name
    assert compose("experiment=best_captioner").backbone.name == "tiny_cnn"


def test_a_dataset_gives_its_own_language():
    experiment = "experiment=chinese_caption_dual_att"
    languages = [compose(experiment, f"data={d}").data.language for d in ("demo", "coco", "folder")]
    assert languages == ["zh", "en", "auto"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("experiment=deepnic", "Did you mean deep_nic"),
        ("experimnet=nic", "Did you mean experiment"),
        ("data=Flickr8K", "Did you mean flickr8k"),
        ("model.dept=3", r"Did you mean model\.depth"),
        ("max_epochs=3", r"Did you mean trainer\.max_epochs"),
        ("preset=gpu", "Did you mean cpu"),
        ("seed=0,1", "Add -m"),
        ("deep_nic", "key=value"),
    ],
)
def test_a_typo_gets_a_suggestion(typed, message):
    with pytest.raises(UserError, match=message):
        compose(typed)


@pytest.mark.parametrize(
    "value", ["/data/照片", "run (1)", "it's a=b, c", "007", "C:\\runs\\", "[x] y"]
)
def test_paths_are_taken_as_typed(value):
    config = compose(f"data.root={value}", f"run_dir={value}")
    assert config.data.root == config.run_dir == value


def test_sweeps_still_sweep():
    assert quote_override("seed=0,1,2", is_sweep=True) == "seed=0,1,2"
    assert quote_override("data.root=甲,乙", is_sweep=True) == "data.root='甲','乙'"


@pytest.mark.parametrize("study", [path.stem for path in sorted(CONF.glob("study/*.yaml"))])
@pytest.mark.slow
def test_every_value_of_every_study_composes(study):
    for key, values in compose(f"study={study}").hydra.sweeper.params.items():
        swept = OverridesParser.create().parse_override(f"{key}={values}")
        is_interval = swept.is_interval_sweep()
        values = (swept.value().start, swept.value().end) if is_interval else swept.sweep_iterator()
        jobs = [compose(f"study={study}", "preset=cpu", f"{key}={value}") for value in values]
        settings = [OmegaConf.select(job, key.replace("experiment", "model")) for job in jobs]
        assert len(set(map(str, settings))) == len(jobs) > 1


def test_a_studys_optimizer_beats_the_presets():
    optimizer = compose("study=deep_nic_batch_norm", "preset=cpu").optimizer
    assert (optimizer._target_, optimizer.weight_decay) == ("torch.optim.SGD", 0)


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "Choose an experiment"), (["study=deep_nic_depth"], "Add -m")]
)
def test_the_launcher_refuses_briefly(capsys, arguments, message):
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    output = capsys.readouterr()
    assert output.out == "" and message in output.err


def test_the_printed_run_dir_is_the_one_that_was_trained_in(monkeypatch, capsys, tmp_path):
    def train(config):
        return {"val": {}, "test": copy.deepcopy(config).run_dir}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tuwen.experiment.train.train", train)
    main(["experiment=deep_nic"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["run_dir"] == printed["test"]


def test_schedules():
    step, cosine = Schedule("step", every_epochs=8, factor=0.8), Schedule("cosine", warmup_steps=4)
    assert [step.multiplier(n, 10, 300) for n in (0, 79, 80, 160)] == pytest.approx(
        [1, 1, 0.8, 0.64]
    )
    assert [cosine.multiplier(n, 10, 24) for n in (0, 3, 14, 24)] == pytest.approx(
        [0.25, 1, 0.5, 0]
    )
    short = Schedule("cosine", warmup_steps=100, warmup_share=0.1)
    assert [short.multiplier(n, 10, 40) for n in (0, 3, 22)] == pytest.approx([0.25, 1, 0.5])
    assert short.multiplier(49, 10, 5000) == short.multiplier(49, 10, float("inf")) == 0.5


@pytest.mark.parametrize(
    ("typed", "lr"),
    [
        ([], 0.0015),
        (["init_from=null"], 0.0015),
        (["init_from=en"], 0.0001),
        (["init_from=en", "optimizer.lr=0.5"], 0.5),
        (["init_from=en", "init_lr=null"], 0.0015),
        (["init_from=en", "init_lr=0.5", "objective=self_critical"], 0.0001),
    ],
)
def test_fine_tuning_has_its_own_rate_unless_one_is_given(typed, lr):
    assert compose("experiment=best_captioner", "data=coco", *typed).optimizer.lr == lr


def test_a_fine_tuning_run_from_before_init_lr_keeps_its_rate():
    now = {"init_from": "en", "init_lr": 0.0001, "optimizer.lr": 0.0001}
    stored = {"init_from": "en", "optimizer.lr": 0.0015}
    assert kept_defaults(stored, now) == {"optimizer.lr": 0.0015}
    assert kept_defaults(stored | {"init_lr": 0.0001}, now) == {}
