"""Rows in memory, as the arrays that a model's core takes."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Rows:
    arrays: dict[str, np.ndarray]  # What `encoding.look_up` gives.
    targets: np.ndarray  # Class indices, or numbers in the target's units.

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        arrays = {name: values[chosen] for name, values in self.arrays.items()}
        return type(self)(arrays, self.targets[chosen])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([p.arrays[name] for p in parts]) for name in parts[0].arrays}
        return cls(arrays, np.concatenate([part.targets for part in parts]))
