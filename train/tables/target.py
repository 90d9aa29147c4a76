"""How a numeric target is scaled, and what loss suits its shape."""

import dataclasses
from typing import Any, Self

import numpy as np
import tensorflow as tf
from keras import ops

from beam_jobs.tables.schema import Column

# A target this many times further from the median than its runners-up is taken for a slip.
EXTREME = 10
# A target that is never negative is skewed if its deviation is this share of its mean,
MIN_VARIATION = 0.3
# and its skewness is above this.
MIN_SKEWNESS = 1.1
# In validation, a row's loss grows only logarithmically past this: an error of two deviations.
FAR_LOSS = 4.0
_SMALLEST_LOG = -9.0


@dataclasses.dataclass(frozen=True)
class Target:
    """Models give standard scores. For a skewed target they get there by way of its logarithm."""

    mean: float
    deviation: float
    low: float = -np.inf
    high: float = np.inf
    # For a skewed target, the most that a network may predict. Else 0.
    ceiling: float = 0.0

    @classmethod
    def plain(cls, column: Column) -> Self:
        return cls(column.mean, column.deviation or 1.0)

    @classmethod
    def fitted(cls, column: Column, sample: np.ndarray) -> Self:
        sample = sample.astype(np.float64)
        median = float(np.median(sample))
        below, above = _reach(median - sample), _reach(sample - median)
        # Each side gets the longer reach, as one of them may hold next to nothing.
        reach = EXTREME * max(below, above) or np.inf
        low, high = median - reach, median + reach
        held = sample.clip(low, high)
        mean, deviation = column.mean, column.deviation or 1.0
        if column.quantiles[0] < low or column.quantiles[-1] > high:
            mean, deviation = float(held.mean()), float(held.std())
        is_spread = column.quantiles[0] >= 0 and deviation > MIN_VARIATION * mean > 0
        skewed = is_spread and np.mean(((held - mean) / deviation) ** 3) > MIN_SKEWNESS
        if not skewed:
            return cls(mean, deviation, low, high)
        return cls(mean, deviation, 0.0, high, ceiling=min(high, 2 * column.quantiles[-1]))

    @property
    def skewed(self) -> bool:
        return self.ceiling > 0

    def standard(self, targets: Any) -> tf.Tensor:
        held = tf.clip_by_value(tf.cast(targets, tf.float64), self.low, self.high)
        return tf.cast((held - self.mean) / self.deviation, tf.float32)

    @property
    def zero(self) -> float:
        """The standard score of a target of 0."""
        return -self.mean / self.deviation

    def link(self, outputs: Any) -> Any:
        """Raw outputs to standard scores. For a skewed target they are log(target / mean)."""
        if not self.skewed:
            return outputs
        logs = ops.clip(outputs, _SMALLEST_LOG, float(np.log(self.ceiling / self.mean)))
        return (1 - ops.exp(logs)) * self.zero

    def loss(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Squared error, or Poisson deviance, which lets a few large targets count for less.

        The mean minimizes both. A loss on logarithms would predict too little.
        """
        if not self.skewed:
            return tf.square(outputs - labels)
        actual, expected = (tf.maximum(x - self.zero, 1e-9) for x in (labels, outputs))
        return -2 * self.zero * (actual * tf.math.log(actual / expected) - actual + expected)

    def validation_loss(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Else one extreme row would decide which epoch is kept."""
        loss = self.loss(labels, outputs)
        return tf.minimum(loss, FAR_LOSS * (1 + tf.math.log(tf.maximum(loss / FAR_LOSS, 1))))


def _reach(distances: np.ndarray) -> float:
    """The furthest distance once the first few, or the first in a thousand, are set aside."""
    far = np.sort(distances[distances > 0])
    place = max(3, len(far) // 1000) + 1
    return float(far[-place]) if len(far) > 3 * place else 0.0
