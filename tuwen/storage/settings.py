"""Nested settings by their dotted names, as the command line gives them."""

import json
import re
from collections.abc import Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

import yaml

from tuwen.errors import UserError, first_line, require
from tuwen.storage.files import read_text
from tuwen.storage.migrations import EARLIER_DEFAULTS, current_path, with_current_names

Tree = dict[str, Any]
CONF = Path(__file__).parents[2] / "conf"
GLOBAL = "# @package _global_"  # opens a file of conf/ whose settings are not under its group
FORMAT_VERSION = 1  # the latest config.yaml that this reads
# Where a run was kept, and how it was watched and saved, change no result.
INCIDENTAL = (
    *("format_version", "run_dir", "logger.", "data.root", "data.num_workers"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps", "scoring.by", "compile", "tf32"),
    # The data's fingerprint records the effect of these.
    *("data.question", "data.fields.", "data.images", "data.sentences"),
    *("checkpoint_every_", "callbacks.last_checkpoint", "callbacks.weight_averaging"),
    *("allow_changed_code", "kept_defaults."),
    *("model.gradient_checkpointing", "data.eval_batch_size"),
    *("init_lr", "with_sentences."),  # the settings that they replace record their effect
    *("data.group_copies", "data.seen_photos"),  # the data's fingerprint records theirs
)
# While one of these switches is off, the settings that go with it change no result either.
SWITCHES = {
    "model.code_size": ("model.semantic_code_size", "model.redrawing_weight", "model.typical_share")
}


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = f"{prefix}{key}"
        yield from flatten(value, f"{name}.") if isinstance(value, dict) else [(name, value)]


def as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def read_run_settings(file: Path) -> Tree | None:
    """A run's config.yaml; None for another program's."""
    try:
        config = yaml.load(read_text(file), yaml.CSafeLoader)  # a table may read hundreds
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {first_line(error)}") from None
    if not isinstance(config, dict) or not {"format_version", "run_dir", "seed"} <= config.keys():
        return None
    require(config["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
    return with_current_names(config)


def deciding_settings(config: Tree, portable: bool = True) -> Tree:
    """Those of a run's resolved settings that can change its result.

    If `portable`, a path under data.root is given from there, so that the data may move.
    """
    root = config.get("data", {}).get("root") if portable else None

    def comparable(name: str, value: Any) -> Any:
        if name.endswith("_target_"):
            return current_path(value)
        return value.replace(root, "${data.root}", 1) if _is_under(root, value) else value

    settings = _with_defaults({key: value for key, value in config.items() if key != "tasks"})
    of_task = config.get("tasks", {}).get(task := config.get("task"), {})
    if not of_task.get("_target_", "tuwen.").startswith("tuwen."):  # ours only repeat settings
        own = {name: value for name, value in flatten(of_task) if settings.get(name, ...) != value}
        settings |= {f"tasks.{task}.{name}": value for name, value in own.items()}
    unused = [name for key, names in SWITCHES.items() if not settings.get(key, 1) for name in names]
    return {
        name: comparable(name, value)
        for name, value in settings.items()
        if not name.startswith((*INCIDENTAL, *unused)) and not _is_under(config["run_dir"], value)
    }


def _is_under(folder: str | None, value: Any) -> bool:
    return bool(folder) and f"{value}/".startswith((f"{folder}/", f"{folder}\\"))


def _defaults_of(config: Tree) -> Tree:
    """From config.yaml, each _defaults.yaml, and the files that name the same classes as a run."""
    trees = [*_read_conf("config.yaml"), *_read_conf("*/_defaults.yaml")]
    for group in ("model", "data", "backbone", "optimizer"):
        files = [f for f in _read_conf(f"{group}/[!_]*.yaml") if _is_same_class(f, config, group)]
        if len(files) > 1:  # Adam has two files, and only what they agree on is a default
            first, *others = (file[group].items() for file in files)
            files = [{group: dict(item for item in first if all(item in o for o in others))}]
        trees += files
    # A run may have no objective and lack a callback, so these count only where it has them.
    for file in _read_conf("objective/*.yaml"):
        trees.append(_parts_in_use(file, config))
    for file in _read_conf("callbacks/*.yaml"):
        trees.append({"callbacks": _parts_in_use(file["callbacks"], config.get("callbacks") or {})})
    is_training = "trainer" in config  # an evaluation records only a few groups
    return {k: v for k, v in reduce(_merge, trees).items() if is_training or k in config}


def _with_defaults(config: Tree) -> Tree:
    """By dotted names. A run that is older than a setting had its default, and does not say so."""
    recorded, filled = dict(flatten(config)), dict(flatten(_merge(_defaults_of(config), config)))
    return recorded | {
        name: EARLIER_DEFAULTS.get(name, _as_hydra_reads(default, filled))
        for name, default in filled.items()
        if name not in recorded
    }


@cache
def _read_conf(pattern: str) -> list[Tree]:
    """Each file's settings, at their place in a run's config. Tables must not import Hydra."""
    trees = []
    for file in sorted(CONF.glob(pattern)):
        loaded = yaml.safe_load(text := read_text(file)) or {}
        tree = {k: v for k, v in loaded.items() if k not in ("defaults", "hydra")}
        trees.append(tree if GLOBAL in text or file.parent == CONF else {file.parent.name: tree})
    return trees


def _merge(first: Any, second: Any) -> Any:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {name: _merge(first.get(name), value) for name, value in second.items()}


def _class_of(part: object) -> str | None:
    if not isinstance(part, dict):
        return None
    return current_path(part["_target_"]) if "_target_" in part else _class_of(part.get("module"))


def _is_same_class(file: Tree, config: Tree, name: str) -> bool:
    return (named := _class_of(file.get(name))) is not None and named == _class_of(config.get(name))


def _parts_in_use(file: Tree, config: Tree) -> Tree:
    return {name: part for name, part in file.items() if _is_same_class(file, config, name)}


def _as_hydra_reads(default: object, settings: Tree) -> object:
    """Plain YAML leaves `1e-5`, `${name}` and `${oc.select:name,other}` as text."""
    if not isinstance(default, str):
        return default
    if found := re.fullmatch(r"\$\{(?:oc\.select:)?([\w.]+)(?:,([^$]*))?\}", default):
        return _as_hydra_reads(settings.get(found[1], yaml.safe_load(found[2] or "")), settings)
    return float(default) if re.fullmatch(r"[-+]?\d[\d.]*[eE][-+]?\d+", default) else default
