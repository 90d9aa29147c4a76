"""90% intervals for a predicted number, by split conformal prediction."""

import dataclasses
from typing import Self

import numpy as np

COVERAGE = 0.9
ROWS_PER_KNOT = 100
MAX_KNOTS = 12


@dataclasses.dataclass(frozen=True)
class Intervals:
    """How far the interval reaches below and above, in straight lines between some predictions."""

    predictions: list[float]
    below: list[float]
    above: list[float]
    floor: float | None  # No interval reaches below it, unless the prediction does.

    @classmethod
    def fit(cls, predictions: np.ndarray, targets: np.ndarray, floor: float | None) -> Self:
        """From rows that the model did not train on."""
        predictions = predictions.astype(np.float64)
        errors = targets - predictions
        count = np.clip(len(errors) // ROWS_PER_KNOT, 1, MAX_KNOTS)
        bands = np.array_split(np.argsort(predictions, stable=True), count)
        knots, first = np.unique([np.median(predictions[b]) for b in bands], return_index=True)
        bands = [
            np.concatenate(bands[i:j]) for i, j in zip(first, [*first[1:], count], strict=True)
        ]
        # A band's own quantiles are noisy, so they give only the size. All rows give the shape.
        sizes = np.array([np.quantile(np.abs(errors[band]), 0.8) for band in bands])
        sizes = np.maximum(sizes, 1e-3 * np.abs(errors).mean() + 1e-300)
        scores = np.sort(errors / np.interp(predictions, knots, sizes))
        outside = max(1, round((1 - COVERAGE) / 2 * (len(scores) + 1)))
        low, high = min(scores[outside - 1], 0), max(scores[-outside], 0)
        return cls(knots.tolist(), (-low * sizes).tolist(), (high * sizes).tolist(), floor)

    def in_units(self, unit: float, origin: float) -> Self:
        """For predictions that are counted from `origin`, in `unit`s."""
        moved = np.subtract(self.predictions, origin)
        knots, below, above = (
            np.divide(values, unit).tolist() for values in (moved, self.below, self.above)
        )
        return type(self)(
            knots, below, above, None if self.floor is None else (self.floor - origin) / unit
        )

    def __call__(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above = (
            np.interp(predictions, self.predictions, x) for x in (self.below, self.above)
        )
        floor = -np.inf if self.floor is None else np.minimum(predictions, self.floor)
        return np.maximum(predictions - below, floor), predictions + above
