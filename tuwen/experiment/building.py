"""Objects from their configs, with a wrong setting reported as the user's mistake."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning_fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tuwen.errors import UserError, first_line

_WRONG_SETTING = (TypeError, ValueError, MisconfigurationException, OmegaConfBaseException)


@contextmanager
def blaming(group: str) -> Iterator[None]:
    try:
        yield
    except (InstantiationException, *_WRONG_SETTING) as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) else None
        raise UserError(f"The {group} settings are wrong: {first_line(cause or error)}") from None


def factory(group: str, config: DictConfig) -> Callable[..., Any]:
    with blaming(group):
        return instantiate(config, _partial_=True, _convert_="all", _recursive_=False)


def build(group: str, config: DictConfig, **given: Any) -> Any:
    """`given` bypasses Hydra, which would copy it and turn its dataclasses into configs."""
    with blaming(group):
        return factory(group, config)(**given)


def plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True)
