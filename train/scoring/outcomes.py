"""What a model said of some labelled examples."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

type Scores = dict[str, Any]  # One split's entry in metrics.json.

TARGET = ""  # The key of the target in `Outcomes.identity`. No column has this name.


@dataclasses.dataclass(frozen=True)
class Outcomes:
    targets: np.ndarray  # Class indices, or numbers.
    outputs: np.ndarray  # A row of logits for each example, or a number.
    groups: np.ndarray  # Equal for examples that are not independent, such as a patient's rows.
    # The output of a model that knows only the training targets: their mean, or else each
    # class's share. A task that wants accuracy as its headline gives the commonest class all of it.
    constant: np.ndarray
    # A hash of each thing that is stored of an example, to find it among another model's.
    identity: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def has_classes(self) -> bool:
        return self.outputs.ndim == 2

    def constant_guess(self) -> Self:
        outputs = np.broadcast_to(self.constant, self.outputs.shape)
        return dataclasses.replace(self, outputs=outputs)

    def take(self, rows: np.ndarray) -> Outcomes:
        targets, outputs, groups = (x[rows] for x in (self.targets, self.outputs, self.groups))
        identity = {name: hashes[rows] for name, hashes in self.identity.items()}
        return Outcomes(targets, outputs, groups, self.constant, identity)

    def to_arrays(self) -> dict[str, np.ndarray]:
        hashes = np.stack(list(self.identity.values()))
        return vars(self) | {"identity": hashes, "names": np.array(list(self.identity))}

    @classmethod
    def from_arrays(cls, names: np.ndarray, identity: np.ndarray, **arrays: np.ndarray) -> Self:
        return cls(**arrays, identity=dict(zip(names.tolist(), identity, strict=True)))


def turns(kinds: np.ndarray) -> np.ndarray:
    """How many equal values come before each, so that repeats pair off."""
    order = np.argsort(kinds, stable=True)
    counts = np.empty_like(order)
    counts[order] = np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])
    return counts
