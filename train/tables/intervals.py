"""90% intervals for a predicted number, by split conformal prediction."""

import dataclasses
from typing import Self

import numpy as np
from scipy import special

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
    def fit(
        cls,
        predictions: np.ndarray,
        targets: np.ndarray,
        floor: float | None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """From rows that the model did not train on. New rows will be of other `groups`."""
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
        scores = errors / np.interp(predictions, knots, sizes)
        outside = max(1, round((1 - COVERAGE) / 2 * (len(scores) + 1)))
        low, high = np.sort(scores)[[outside - 1, -outside]]
        more = 0.0 if groups is None else (high - low) / 2 * (_widening(scores, groups) - 1)
        low, high = min(low - more, 0), max(high + more, 0)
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


def _widening(errors: np.ndarray, groups: np.ndarray) -> float:
    """Four patients show little of how far off a fifth can be, however many rows they have.

    This is Student's prediction interval over the normal one, for as many independent errors as
    these are worth.
    """
    _, owners, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not (1 < len(sizes) < len(errors) and errors.var()):
        return 1.0
    offsets = errors - (np.bincount(owners, errors) / sizes)[owners]
    likeness = max(0, 1 - np.sum(offsets**2) / (len(errors) - len(sizes)) / errors.var())
    count = max(2, len(errors) / (1 + likeness * (np.average(sizes, weights=sizes) - 1)))
    share = (1 + COVERAGE) / 2
    stretch = special.stdtrit(count - 1, share) / special.ndtri(share)
    return float(stretch * np.sqrt((count + 1) / (count - 1)))
