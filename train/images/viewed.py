"""Photos, and what a model made of them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

import numpy as np
from scipy import special

from train.images.splits import Split

Recrops = Mapping[str, Mapping[int, int]]  # Split -> photo -> the training photo that it re-crops.


@dataclasses.dataclass(frozen=True)
class Viewed:
    numbers: np.ndarray  # As `fetch` knows them.
    paths: np.ndarray
    labels: np.ndarray
    related: np.ndarray
    logits: np.ndarray
    fetch: Callable[[Collection[int]], dict[int, bytes]]

    @classmethod
    def of(cls, split: Split, numbers: np.ndarray, logits: np.ndarray) -> "Viewed":
        paths, labels, related = (x[numbers] for x in (split.paths, split.labels, split.related))
        return cls(numbers, paths, labels, related, logits, split.fetch)

    def scaled(self, scale: float) -> "Viewed":
        return dataclasses.replace(self, logits=self.logits * scale)

    def without(self, numbers: Collection[int]) -> "Viewed":
        """Unless that would leave nothing to score."""
        rows = ~np.isin(self.numbers, list(numbers))
        columns = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return Viewed(**columns, fetch=self.fetch) if rows.any() else self

    @property
    def guesses(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def confidence(self) -> np.ndarray:
        return special.softmax(self.logits, 1).max(1)
