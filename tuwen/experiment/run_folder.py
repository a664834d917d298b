"""A run's folder is new, and is made only once the run is sure to start."""

from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from tuwen.errors import UserError, require

CONFIG = "config.yaml"
FORMAT_VERSION = 1
_IN_USE = "{} is not empty, and results are never written over. Choose a new {}."


def require_unused(folder: Path, setting: str = "run_dir") -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(nearest.is_dir(), f"{nearest} is a file, so it cannot hold a run. Change {setting}.")
    require(not folder.exists() or not any(folder.iterdir()), _IN_USE.format(folder, setting))


def claim(folder: Path, config: DictConfig) -> None:
    text = f"format_version: {FORMAT_VERSION}\n{OmegaConf.to_yaml(config, resolve=True)}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (folder / CONFIG).open("x", encoding="utf-8") as file:  # of two runs, one wins
            file.write(text)
    except FileExistsError:
        raise UserError(_IN_USE.format(folder, "run_dir")) from None
