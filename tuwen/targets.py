"""Objects from plain settings, in which `_target_` may name the class, as it does for Hydra."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

from tuwen.errors import as_config_error

Settings = Mapping[str, Any]
Factory = Callable[..., object]


def maker(group: str, settings: Settings | None, default: Factory | None = None) -> partial[Any]:
    with as_config_error(group, also=(ImportError, AttributeError)):
        target = (settings or {}).get("_target_")
        arguments = {key: value for key, value in (settings or {}).items() if key[0] != "_"}
        return partial(resolve_name(target) if target else cast(Factory, default), **arguments)


def make(
    group: str, settings: Settings | None, default: Factory | None = None, **given: object
) -> Any:
    with as_config_error(group, settings or ()):
        return maker(group, settings, default)(**given)
