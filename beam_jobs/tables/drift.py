"""How far a column of one split is from the same column of train."""

import math

import numpy as np

from beam_jobs.tables.schema import Column

TOP_VALUES = 8


def share_up_to(column: Column, points: np.ndarray) -> np.ndarray:
    """The share of a number column's values at or below each point, from its quantiles."""
    if not column.quantiles:
        return np.zeros(len(points))
    return np.searchsorted(column.quantiles, points, side="right") / len(column.quantiles)


def shares(column: Column, values: list[str], rows: int) -> np.ndarray:
    """The share of rows that hold each of `values`."""
    counts = dict(zip(column.vocabulary, column.counts, strict=True))
    return np.array([counts.get(value, 0) for value in values]) / rows


def distance(train: Column, other: Column, train_rows: int, other_rows: int) -> float:
    """The largest gap in the share of rows: below some number, of some value, or missing."""
    if train.kind != "category":
        points = np.array(train.quantiles + other.quantiles)
        ours, theirs = (share_up_to(c, points) * (1 - c.missing_share) for c in (train, other))
    else:
        values = train.vocabulary[:100] + other.vocabulary[:100]
        ours, theirs = shares(train, values, train_rows), shares(other, values, other_rows)
    return float(np.abs(ours - theirs).max(initial=abs(train.missing_share - other.missing_share)))


def is_notable(gap: float, train_rows: int, other_rows: int) -> bool:
    """Large, and past the Kolmogorov-Smirnov bound that luck passes once in a thousand columns."""
    return gap > max(0.1, 1.95 * math.sqrt(1 / train_rows + 1 / other_rows))
