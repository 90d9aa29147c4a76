"""How well scores put the examples of one class ahead of the rest, at every threshold."""

import dataclasses
import math
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Ranking:
    """For each distinct score, highest first: what is flagged at or above it."""

    thresholds: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, is_positive: np.ndarray, scores: np.ndarray) -> Self:
        order = np.argsort(-scores)
        ends = np.append(np.flatnonzero(scores[order][1:] != scores[order][:-1]), len(order) - 1)
        hits = np.cumsum(is_positive[order])[ends]
        return cls(scores[order][ends], hits, ends + 1 - hits)

    @property
    def has_both(self) -> bool:
        """Whether there are positives and negatives. If not, the scores are NaN."""
        return bool(self.hits[-1] and self.false_alarms[-1])

    @property
    def precision(self) -> np.ndarray:
        return self.hits / (self.hits + self.false_alarms)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.hits[-1]

    @property
    def false_alarm_rate(self) -> np.ndarray:
        return self.false_alarms / self.false_alarms[-1]

    def roc_auc(self) -> float:
        if not self.has_both:
            return math.nan
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarm_rate)))

    def average_precision(self) -> float:
        return (
            float(np.diff(self.recall, prepend=0) @ self.precision) if self.has_both else math.nan
        )
