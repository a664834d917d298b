"""Composing conf/ so that later wins: experiment, preset, study, command line.

This is the one implementation of that order: `make conf` generates conf/_stock from its results,
for plain `hydra.compose`. Every use of Hydra's private API is in this file, and pyproject.toml
bounds Hydra's version.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.hydra import Hydra as Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import DictConfig, OmegaConf

from tuwen.console import note
from tuwen.errors import (
    UserError,
    first_line,
    listing,
    require,
    require_choice,
    require_extra,
    suggestion,
)
from tuwen.experiment.overrides import quote_override
from tuwen.own_code import search_working_folder
from tuwen.storage.settings import CONF, flatten

PRESETS = ("demo", "cpu", "paper")
EXTRAS = {  # the choices that a plugin of Hydra brings
    "optuna": ("optuna", "optuna"),
    **dict.fromkeys(["submitit_slurm", "submitit_local"], ("slurm", "submitit")),
}


class ConfigLoader(ConfigLoaderImpl):
    def __init__(self, extra_folder: Path | None = None) -> None:
        setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(str(CONF))
        if extra_folder:
            require(extra_folder.is_dir(), f"--config-dir {extra_folder} is not a folder.")
            before = SearchPathQuery(provider="schema")  # which Hydra wants last
            search_path.prepend("command-line", f"file://{extra_folder.absolute()}", before)
            _name_hidden_configs(extra_folder)
            search_working_folder()
        super().__init__(search_path)
        self._chosen_groups: set[str] = set()
        self._of_groups: dict[tuple[str | None, ...], DictConfig] = {}  # loading is slow

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        lines = [quote_override(line) for line in overrides]
        return self.load_configuration("config", lines, RunMode.RUN)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """A sweep's own config is that of its first job, with the overrides as they were typed."""
        try:
            parsed = OverridesParser.create().parse_overrides(overrides)
            lines = []
            for line, override in zip(overrides, parsed, strict=True):
                if override.is_sweep_override():
                    require(run_mode == RunMode.MULTIRUN, f"{line} is a sweep. Add -m to run it.")
                    if override.is_interval_sweep():
                        continue
                    first = next(iter(override.sweep_string_iterator()))
                    line = f"{override.get_key_element()}={first}"
                lines.append(line)
            config = self._load_with_preset(config_name, lines)
        except HydraException as error:
            raise UserError(first_line(error)) from None
        keys = {override.key_or_group for override in parsed}
        _use_init_lr(config, keys)
        _use_sentence_settings(config, keys)
        typed = zip(overrides, parsed, strict=True)
        config.hydra.overrides.task = [line for line, o in typed if not o.is_hydra_override()]
        return config

    def _load_with_preset(self, name: str | None, lines: list[str]) -> DictConfig:
        choices = {key: value for key, _, value in (line.partition("=") for line in lines)}
        self._chosen_groups = choices.keys() & set(self.list_groups("")) - {"hydra"}
        groups = sorted(self._chosen_groups - {"preset"})
        typed = [f"{group}={choices[group]}" for group in groups]
        if (name, *typed) not in self._of_groups:
            self._of_groups[name, *typed] = self._load(name, typed)
        plain = self._of_groups[name, *typed]
        _require_kinds(plain, choices)
        preset = choices.get("preset") or ("demo" if plain.data.name == "demo" else "paper")
        require_choice("preset", preset, PRESETS)
        others = [line for line in lines if not line.startswith("preset=")]
        if preset == "paper" or not has_experiment(plain):
            return self._load(name, others)
        return self._load(name, [*others, f"preset={preset}/{plain.presets or '_shared'}"])

    def _load(self, name: str | None, lines: list[str]) -> DictConfig:
        try:
            return super().load_configuration(name, ["_stock=unused", *lines], RunMode.RUN)
        except MissingConfigException as error:
            group, _, typed = (error.missing_cfg_file or "").rpartition("/")
            typed = typed.removesuffix(".yaml")
            if extra := EXTRAS.get(typed):
                require_extra(*extra)
            options = [option for option in self.get_group_options(group) if option[0] != "_"]
            require_choice(group, typed, options)
            raise
        except HydraException as error:
            if not (unknown := re.match(r"Could not override '([^']+)'", str(error))):
                raise
            key = unknown[1]
            if key in self._chosen_groups:
                raise
            groups = [line for line in lines if line.partition("=")[0] in self._chosen_groups]
            settings = dict(flatten(OmegaConf.to_container(self._load(name, groups))))
            known = [*self.list_groups(""), *(s for s in settings if not s.startswith("hydra."))]
            ends_alike = [s for s in known if s.rpartition(".")[2] == key.rpartition(".")[2]]
            hint = f" Did you mean {ends_alike[0]}?" if ends_alike else suggestion(key, known)
            raise UserError(
                f"There is no setting {key}.{hint} --cfg lists them all; +{key}=... adds one."
            ) from None

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        def rank(default: ResultDefault) -> int:
            group = (default.config_path or "").partition("/")[0]
            if group == "debug":
                return 2
            is_layer = group in ("experiment", "preset", "study") or "/_" in str(
                default.config_path
            )
            return int(group in self._chosen_groups and not is_layer)

        return super()._compose_config_from_defaults_list(sorted(defaults, key=rank), repo)


def has_experiment(config: DictConfig) -> bool:
    return bool(config.presets or config.hydra.runtime.choices.experiment)


def _use_init_lr(config: DictConfig, typed: set[str]) -> None:
    """Fine-tune at init_lr, unless the command gives a rate, an optimiser or an objective."""
    is_chosen = typed & {"optimizer", "optimizer.lr", "objective"}
    if "init_from" in typed and not is_chosen and config.init_from and config.get("init_lr"):
        config.optimizer.lr = config.init_lr


def _use_sentence_settings(config: DictConfig, typed: set[str]) -> None:
    """For sentences without photos, or a starting model that learned from them."""
    if "with_sentences" not in config:
        return
    backbone = _backbone_of_memory(config.init_from)
    if backbone and not typed & {"backbone", "backbone.name"}:
        config.backbone.name = backbone  # the SigLIP that encoded its sentences
    if not (backbone or config.data.get("sentences") or config.data.get("text_only")):
        return
    if not {key.partition(".")[0] for key in typed} & {"objective", "self_critical"}:
        config.self_critical = None
    for name, (usual, replacement) in flatten(OmegaConf.to_container(config.with_sentences)):
        if name not in typed and OmegaConf.select(config, name) == usual:
            OmegaConf.update(config, name, replacement)


def _backbone_of_memory(model: str | None) -> str | None:
    """Of a model that learned from sentences. Composing never reaches the hub."""
    if not model:
        return None
    from tuwen.storage.model_folder import SHIPPED_MODELS, describe_model  # which imports torch

    if model in SHIPPED_MODELS or Path(str(model)).expanduser().exists():
        with suppress(UserError):  # training says what is wrong with it
            start = describe_model(str(model))[1]
            return start["backbone"]["settings"]["name"] if "sentence_memory" in start else None
    return None


def _name_hidden_configs(folder: Path) -> None:
    """Of two choices with one name, Hydra takes the built-in one and says nothing."""
    hidden = [f for f in folder.glob("*/**/*.yaml") if (CONF / f.relative_to(folder)).exists()]
    if hidden and not folder.samefile(CONF):
        note(f"Built-in choices hide these. Rename them to use them:\n{listing(hidden)}")


def _require_kinds(config: DictConfig, choices: dict[str, str]) -> None:
    """Hydra reads `model.batch_norm=no` as text, and any text counts as true."""
    settings = dict(flatten(OmegaConf.to_container(config)))
    for key, value in choices.items():
        kind = None if "${" in value else type(settings.get(key))
        if kind is bool:
            require_choice(key, value.lower(), ["true", "false"])
        if kind is float:
            is_number = re.fullmatch(r"null|auto|[-+]?([\d_.]+(e[-+]?\d+)?|inf)", value.lower())
            require(is_number, f"{key} must be a number, not {value!r}.")
