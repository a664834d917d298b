"""The base of every datamodule: its test split is batched as the module's task evaluates it."""

from typing import Any

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from tuwen.errors import UserError


class EvaluatedDataModule(LightningDataModule):
    def __init__(self) -> None:
        super().__init__()
        self.datasets: dict[str, Any] = {}  # in place of the module's; each has a `collate`

    @property
    def module(self) -> Any:
        if self.trainer is None:
            raise UserError("Batches depend on the model. Give this datamodule to a Trainer.")
        return self.trainer.lightning_module

    def test_dataloader(self) -> DataLoader[Any]:
        return self.module.evaluation_loader("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.test_dataloader()
