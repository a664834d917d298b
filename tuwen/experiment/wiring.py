"""conf/tasks.yaml: how a run's settings reach its task, which repeats them and adds none."""

from typing import Any, cast

from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from tuwen.errors import as_config_error, require_choice
from tuwen.storage.settings import CONF, flatten

WIRING = OmegaConf.load(CONF / "tasks.yaml")


def with_wiring(config: DictConfig) -> DictConfig:
    """A run's own config.yaml has none."""
    wired = cast(DictConfig, OmegaConf.merge(WIRING, OmegaConf.to_container(config)))
    require_choice("task", wired.task, wired.tasks)
    return wired


def without_wiring(config: DictConfig, resolve: bool = True) -> DictConfig:
    """What is shown, recorded and compared."""
    own: Any = OmegaConf.to_container(config, resolve=resolve)
    for key in ["task", "_recursive_", "_convert_", *["_target_"] * ("module" in own["model"])]:
        own["model"].pop(key, None)
    tasks = {k: v for k, v in own.pop("tasks").items() if not v["_target_"].startswith("tuwen.")}
    return DictConfig(own | ({"tasks": tasks} if tasks else {}))


def derived_settings(config: DictConfig) -> list[str]:
    """The prefixes of a task's settings that are taken from others, as `seed: ${seed}` is."""
    tasks = flatten(OmegaConf.to_container(config.tasks), "tasks.")
    return [f"{name}." for name, value in tasks if "${" in str(value)]


def task_class(config: DictConfig) -> Any:
    with as_config_error("task", also=(ImportError,)):
        return get_class(with_wiring(config).model.task._target_)
