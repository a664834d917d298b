"""`tuwen evaluate`: a stored model on any dataset that conf/data can name."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import yaml
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from tuwen.console import note
from tuwen.data.records import SPLITS
from tuwen.errors import as_config_error, require, require_choice
from tuwen.experiment import run_folder
from tuwen.experiment.building import build, changed, plain
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.lineage import run_of, training_photos_of
from tuwen.experiment.overrides import quote_override
from tuwen.experiment.results import metrics_of, write_costs, write_outputs
from tuwen.hardware import has_fast_bfloat16, pick_device
from tuwen.metrics.scores import Scores
from tuwen.own_code import search_working_folder
from tuwen.reports.tables.runs import TRAINING
from tuwen.storage.files import Json, read_text, require_folder, write_text
from tuwen.storage.fingerprints import input_fingerprints, model_fingerprint
from tuwen.storage.loading import Pipeline, import_stored, load_model, loader_of, require_trusted
from tuwen.storage.migrations import stored_data_settings
from tuwen.storage.model_folder import DESCRIPTION, describe_model
from tuwen.storage.settings import flatten, read_run_settings
from tuwen.storage.stages import fingerprint

RUN_RECORDS = (run_folder.CONFIG, run_folder.METRICS, run_folder.PROVENANCE, "history.csv")
SETTINGS = ["data", "search", "scoring", "experiment"]


class Outputs(Pipeline, Protocol):
    """What another system made, in place of a model."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...


def evaluate_model(
    model: str | Path,
    overrides: Sequence[str] = (),
    split: str = "test",
    out: Path | None = None,
    device: str = "auto",
    allow_custom_code: bool = False,
    config_dir: Path | None = None,
    precision: str | None = None,
    device_map: str | None = None,
    like: Path | None = None,
    sampling: Mapping[str, object] | None = None,
    **options: object,
) -> Scores:
    """The `options` go to the model's task, such as a storyteller's `concepts`."""
    keys, other_run = _checked_keys(overrides, split, out), _painters_run(like)
    loader_of_configs = ConfigLoader(config_dir)
    kind = _kind_of_experiment(loader_of_configs, overrides) if "experiment" in keys else None
    folder, description = describe_model(model, kind)
    is_stored = (folder / DESCRIPTION).is_file()
    loaded = load_model(
        folder if is_stored else model, device, allow_custom_code, precision, kind, device_map
    )
    loader = loader_of(description, allow_custom_code)
    task_class: Any = import_stored("task", loader.task, allow_custom_code)
    require(
        loader.kind == "painter" or not (like or sampling),
        f"--like, --steps, --guidance and --size are for a painter, not a {loader.kind}.",
    )
    loaded = loaded.with_sampling(**sampling) if sampling else loaded
    run = run_of(folder)
    fast_path = getattr(loaded, "fast_path", None)
    converted = {"fast_path": fast_path} if fast_path else {}
    if fast_path and "trainer" in run:
        note(
            f"With the {fast_path}, scores may differ a little from the run's own, which are of "
            "the exact network. For those, pass --precision float32."
        )
    lines = [*task_class.evaluation_choices, *overrides]
    config = _compose(loader_of_configs, other_run or run, lines, keys, allow_custom_code)
    data = build("data", config.data)
    if names := [key.removeprefix("search.") for key in keys if key.startswith("search.")]:
        require(hasattr(loaded, "search"), f"A {loader.kind} has no search settings.")
        with as_config_error("search"):
            loaded.search = loaded.search.changed(**{name: config.search[name] for name in names})

    # The files that describe the run's photos say nothing of other data.
    known = {
        k: v for k, v in flatten(other_run or run) if not ("data" in keys and k.endswith(".file"))
    }
    task = task_class.for_evaluation(plain(config.scoring), known, **options)
    chosen, trained_on = pick_device(device), training_photos_of(model, allow_custom_code)
    evaluator = task.full_evaluator(loaded, data, split, chosen, trained_on)
    if not trained_on.is_complete:
        note(f"What {model} trained on is unknown, so it may have seen these photos.")
    with _reserved(out) if out else nullcontext():
        evaluation = evaluator.run()
        if not out:
            return evaluation.scores
        metrics = metrics_of({split: evaluation.scores}, **task.facts(loaded, {split: evaluation}))
        source = folder.resolve().parent if run else Path(model).resolve()
        name = f"{source.parent.name}/{source.name}" if source.name.isdigit() else source.name
        asked = {
            key: str(value) for key, value in (options | {"precision": precision}).items() if value
        }
        # With this, `tuwen table` gives the model a row of its own.
        bfloat16 = has_fast_bfloat16(chosen)
        identity = model_fingerprint(model, bfloat16=bfloat16, **asked, **converted)
        settings = _row_settings(out, name, identity, metrics, config) | asked
        is_finished_run = "trainer" in run and (source / run_folder.METRICS).exists()
        if is_of_run := is_finished_run and folder.resolve().name == "model":
            # With this it joins the run's other seeds instead, if they were evaluated alike.
            inputs = input_fingerprints({**asked, "model": description})
            settings["evaluation"] = fingerprint(
                [bfloat16, inputs, run.get("search"), *converted.values()]
            )[:8]
        write_text(out / run_folder.CONFIG, yaml.safe_dump(settings, allow_unicode=True))
        shutil.rmtree(out / TRAINING, ignore_errors=True)  # of an interrupted evaluation
        for record in (source / file for file in RUN_RECORDS if is_of_run):
            if record.exists():
                write_text(out / TRAINING / record.name, read_text(record))
        write_costs(out, task.workloads(loaded, evaluation), chosen)
        write_outputs(out, f"{name} on {data.name}", task, loaded, evaluation, metrics)
    return evaluation.scores


def evaluate_outputs(
    outputs: Outputs,
    task_class: Any,
    overrides: Sequence[str] = (),
    split: str = "test",
    out: Path | None = None,
    device: str = "auto",
    allow_custom_code: bool = False,
    config_dir: Path | None = None,
    like: Path | None = None,
) -> Scores:
    """Scores them as `evaluate_model` scores a model's, and gives them a row in the same way."""
    _checked_keys(overrides, split, out)
    task, data, config = task_and_data(
        task_class, overrides, split, allow_custom_code, config_dir, like
    )
    evaluator = task.full_evaluator(outputs, data, split, pick_device(device))
    note(f"What made {outputs.name} is unknown, so it may have trained on these photos.")
    with _reserved(out) if out else nullcontext():
        evaluation = evaluator.run()
        if out:
            facts = task.facts(outputs, {split: evaluation})
            metrics = metrics_of({split: evaluation.scores}, **facts)
            settings = _row_settings(out, outputs.name, outputs.fingerprint, metrics, config)
            write_text(out / run_folder.CONFIG, yaml.safe_dump(settings, allow_unicode=True))
            write_outputs(out, f"{outputs.name} on {data.name}", task, outputs, evaluation, metrics)
    return evaluation.scores


def task_and_data(
    task_class: Any,
    overrides: Sequence[str],
    split: str,
    allow_custom_code: bool,
    config_dir: Path | None,
    like: Path | None,
) -> tuple[Any, Any, DictConfig]:
    """For an evaluation with no model, and their config."""
    keys, run = _checked_keys(overrides, split, groups=["data", "scoring"]), _painters_run(like)
    lines = [*task_class.evaluation_choices, *overrides]
    config = _compose(ConfigLoader(config_dir), run, lines, keys, allow_custom_code)
    task = task_class.for_evaluation(plain(config.scoring), dict(flatten(run)))
    return task, build("data", config.data), config


def _checked_keys(
    overrides: Sequence[str],
    split: str,
    out: Path | None = None,
    groups: Sequence[str] = SETTINGS,
) -> list[str]:
    require_choice("--split", split, [*SPLITS, "all"])
    if out:
        require_folder(out, "--out", "predictions, metrics.json and a report")
        _require_free(out)
    keys = [quote_override(line).partition("=")[0] for line in overrides]
    for key in keys:
        require_choice("A setting here", key.partition(".")[0], groups)
    return keys


def _painters_run(like: Path | None) -> dict[str, Any]:
    if not like:
        return {}
    files = (folder / run_folder.CONFIG for folder in (like, like.resolve().parent))
    run = next((read_run_settings(file) for file in files if file.is_file()), None) or {}
    require(
        run.get("task") == "picture",
        f"--like takes the folder of a run that trained a painter, and {like} is none. Without "
        "one, give settings: data=cub data.root=PATH scoring.samples=1000 scoring.image_size=64",
    )
    return run


def _row_settings(
    out: Path, name: str, identity: str, metrics: Json, config: DictConfig
) -> dict[str, Any]:
    settings = {"format_version": run_folder.FORMAT_VERSION, "run_dir": str(out.absolute())}
    settings |= {"name": name, "model": identity[:8], "seed": 0}
    settings |= {
        key: metrics[key] for key in ("search", "base_model", "sampling") if key in metrics
    }
    return settings | {"data": plain(config.data)}


@contextmanager
def _reserved(out: Path) -> Iterator[None]:
    with run_folder.locked(out):
        _require_free(out)  # another process may have come first
        yield


def _kind_of_experiment(loader: ConfigLoader, overrides: Sequence[str]) -> str | None:
    """A model of transformers could be of several kinds, and the experiment's task says which."""
    return getattr(get_class(loader.compose(overrides).model.task._target_), "kind", None)


def _require_free(out: Path) -> None:
    """It may hold an evaluation that was interrupted, which has no metrics.json."""
    file = out / run_folder.CONFIG
    earlier = file.is_file() and read_run_settings(file)
    if not earlier or "trainer" in earlier or (out / run_folder.METRICS).exists():
        run_folder.require_unused(out, "--out")


def _compose(
    loader: ConfigLoader,
    run: dict[str, Any],
    overrides: Sequence[str],
    keys: Sequence[str],
    allow_custom_code: bool,
) -> DictConfig:
    """Without `data=...`, the data is that of the model's run. So is the scoring that suits it."""
    kept = {f"scoring.{k}": v for k, v in run.get("scoring", {}).items() if k.isidentifier()}
    kept = {key: value for key, value in kept.items() if key not in keys}
    require_trusted(kept, allow_custom_code)
    if "scoring.scores" in keys:
        search_working_folder()
    if "data" in keys:
        left_out = ("scoring.tokenizer", "scoring.meteor", "scoring.by")
        return changed(loader.compose(overrides), {k: kept[k] for k in kept if k not in left_out})
    require(run, "Name the dataset, as in: data=flickr8k data.root=PATH")
    require_trusted(run["data"], allow_custom_code)
    name = run["data"]["name"]
    config = loader.compose(
        [f"data={name}"] * (name in loader.get_group_options("data")) + [*overrides]
    )
    typed = {key: OmegaConf.select(config, key) for key in keys}
    return changed(config, {"data": stored_data_settings(run), **kept, **typed})
