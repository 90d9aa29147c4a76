"""The settings of table models."""

import dataclasses
from typing import Self

from train.datasets import Dataset
from train.settings import Settings


@dataclasses.dataclass(frozen=True)
class TableSettings(Settings):
    def suited_to(self, dataset: Dataset) -> Self:
        return dataclasses.replace(self, epochs=self.epochs or 1)
