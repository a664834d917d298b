"""Objects from their configs, with a wrong setting reported as the user's mistake."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tuwen.errors import as_config_error


def factory(group: str, config: DictConfig) -> partial[object]:
    with as_config_error(group, also=(OmegaConfBaseException,)):
        try:
            return instantiate(config, _partial_=True, _convert_="all", _recursive_=False)
        except InstantiationException as error:
            raise ValueError(error.__cause__ or error) from None


def build(group: str, config: DictConfig, **given: object) -> Any:
    """`given` bypasses Hydra, which would copy it and turn its dataclasses into configs."""
    with as_config_error(group, map(str, config), (MisconfigurationException,)):
        return factory(group, config)(**given)


def plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True)


def changed(config: DictConfig, changes: Mapping[str, object]) -> DictConfig:
    """A copy, with other values under these dotted names."""
    config = deepcopy(config)
    for name, value in changes.items():
        OmegaConf.update(config, name, value, merge=False, force_add=True)
    return config
