"""Training a helper network as a cached stage, on one device."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from zipfile import is_zipfile

import safetensors.torch
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

from tuwen.console import note
from tuwen.errors import UserError
from tuwen.experiment.checkpoints import LastCheckpoint
from tuwen.experiment.repeatable import RepeatableLoader
from tuwen.experiment.trainers import automatic_precision, precision_and_plugins
from tuwen.processes import Processes
from tuwen.storage.files import atomically
from tuwen.storage.own_sources import class_fingerprints
from tuwen.storage.stages import discard_damaged, locked_entry
from tuwen.storage.tensor_cache import is_intact
from tuwen.training.helper_stages import StageSettings
from tuwen.training.seeds import seed_all

WEIGHTS = "weights.safetensors"
Loaders = Callable[[str], DataLoader[object]]


@dataclass
class Stages:
    """Gives every process of a run, and every resume of it, the same helper networks."""

    precision: str | None = None  # by default the device's own
    processes: Processes = field(default_factory=Processes)
    resumed: Path | None = None  # the folder in which the run has saved them, if it resumes

    def __post_init__(self) -> None:
        self.fingerprints: dict[str, str] = {}
        self.rebuilt: list[str] = []  # in the middle of the run
        self._unsaved: dict[str, bytes] = {}

    def __call__(
        self,
        stage: str,
        key: object,
        module: LightningModule,
        loader: Loaders,
        settings: StageSettings,
        device: torch.device,
    ) -> None:
        """Leaves `module` with the weights of its best validation loss."""
        automatic = automatic_precision(device.type)
        precision, loader = self.precision or automatic, cache(loader)
        key = key if precision == automatic else [key, precision]
        if own_code := class_fingerprints(module):
            key = [key, own_code]

        def train() -> bytes:
            with locked_entry(stage, key) as entry:
                if not is_intact(entry / WEIGHTS):  # else another run came first
                    _fit(stage, module.to(device), loader, settings, entry, precision)
                return (entry / WEIGHTS).read_bytes()

        if not (weights := self.processes.from_first(lambda: self._stored(stage, key))):
            loader("train"), loader("val")  # every process extracts its share of their features
            weights = self.processes.from_first(train)
        if self.processes.is_first and not self._run_copy(stage):
            self._unsaved[stage] = weights
        self.fingerprints[stage] = sha256(weights).hexdigest()[:32]
        checkpoint = {"state_dict": safetensors.torch.load(weights)}
        module.on_load_checkpoint(checkpoint)
        module.load_state_dict(checkpoint["state_dict"])

    def keep(self, folder: Path) -> None:
        """Saves the weights with the run, so that a resume does not depend on the cache."""
        while self._unsaved:
            stage, weights = self._unsaved.popitem()
            with atomically(folder / f"{stage}.safetensors") as partial:
                partial.write_bytes(weights)

    def _run_copy(self, stage: str) -> Path | None:
        file = self.resumed and self.resumed / f"{stage}.safetensors"
        return file if file and file.exists() else None

    def _stored(self, stage: str, key: object) -> bytes | None:
        if copy := self._run_copy(stage):
            try:
                safetensors.torch.load(weights := copy.read_bytes())
            except safetensors.SafetensorError:
                raise UserError(f"{copy} is damaged. Restore it, or delete it.") from None
            return weights
        with locked_entry(stage, key) as entry:
            if is_intact(entry / WEIGHTS):
                return (entry / WEIGHTS).read_bytes()
        if self.resumed:
            self.rebuilt.append(stage)
            note(
                f"Warning: this run's {stage} is in neither its folder nor the cache. It is "
                "trained again and may differ, so the run may not equal an unbroken one."
            )
        return None


def _fit(
    stage: str,
    module: LightningModule,
    loader: Loaders,
    settings: StageSettings,
    entry: Path,
    precision: str,
) -> None:
    """Writes the best epoch's weights into the cache entry. After a kill, it resumes exactly."""
    checkpoints = entry / "checkpoints"
    if not all(map(is_zipfile, checkpoints.glob("*.ckpt"))):
        discard_damaged(checkpoints)
    note(f"Training the {stage} stage once.")
    best = ModelCheckpoint(checkpoints, "best", "val/loss", enable_version_counter=False)
    last = LastCheckpoint(dirpath=checkpoints, filename="last")
    device = module.device
    trainer = Trainer(
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        max_epochs=settings.max_epochs,
        callbacks=[best, last, EarlyStopping("val/loss", patience=settings.patience)],
        logger=False,
        enable_model_summary=False,
        enable_progress_bar=sys.stderr.isatty(),
        num_sanity_val_steps=0,
        # One process, even in a cluster job.
        **precision_and_plugins(precision, device.type, LightningEnvironment()),
    )
    plain, resume = loader("train"), next(checkpoints.glob("last.ckpt"), None)
    seed_all(settings.seed)
    training = RepeatableLoader(
        plain.dataset, settings.batch_size, plain.collate_fn, trainer, num_workers=plain.num_workers
    )
    trainer.fit(module, training, loader("val"), ckpt_path=resume, weights_only=True)
    if not trainer.callback_metrics.get("val/loss", torch.zeros(())).isfinite():
        shutil.rmtree(checkpoints)
        raise UserError(f"The loss of the {stage} stage became NaN or infinite. Lower {stage}.lr.")
    weights = torch.load(best.best_model_path, "cpu")["state_dict"]
    with atomically(entry / WEIGHTS) as partial:
        partial.write_bytes(safetensors.torch.save(weights))
    shutil.rmtree(checkpoints)
