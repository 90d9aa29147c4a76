"""What a model said of some labelled examples."""

import dataclasses
from typing import Any, Self, TypeAlias

import numpy as np

Scores: TypeAlias = dict[str, Any]  # One split's entry in metrics.json.


@dataclasses.dataclass(frozen=True)
class Outcomes:
    targets: np.ndarray  # Class indices, or numbers.
    outputs: np.ndarray  # A row of logits for each example, or a number.
    groups: np.ndarray  # Equal for examples that are not independent, such as a patient's rows.
    # The output of a model that knows only the training targets: their commonest class or mean.
    constant: np.ndarray

    @property
    def has_classes(self) -> bool:
        return self.outputs.ndim == 2

    def constant_guess(self) -> Self:
        outputs = np.broadcast_to(self.constant, self.outputs.shape)
        return dataclasses.replace(self, outputs=outputs)
