"""What the recipes share: from a config to a folder in tuwen/shipped, and its scores."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.evaluate import evaluate_model
from tuwen.experiment.results import metrics_of
from tuwen.experiment.train import train
from tuwen.storage.model_folder import describe_model, weights_file


def train_and_pack(overrides: Sequence[str], run: Path, folder: Path) -> None:
    """A finished run is not trained again. The weights are stored in float16."""
    train(ConfigLoader().compose([*overrides, f"run_dir={run}"]))
    shutil.copytree(run / "model", folder, dirs_exist_ok=True)
    file = weights_file(*describe_model(folder))
    halved = {key: w.half() if w.is_floating_point() else w for key, w in load_file(file).items()}
    file.write_bytes(save(halved))  # save_file would make it private


def packed_metrics(folder: Path, overrides: Sequence[str], *splits: str) -> dict[str, Any]:
    return metrics_of({split: evaluate_model(folder, overrides, split) for split in splits})
