"""Carries a number's trend on past the last training day, where networks and trees stay level."""

import dataclasses
from typing import Any, Self

import numpy as np
from keras import ops

from beam_jobs.tables.schema import Schema
from train.tables import encoding
from train.tables.dates import DAY
from train.tables.rows import Rows
from train.tables.target import Target

# The trend levels off after this share of the training period.
REACH = 0.5


@dataclasses.dataclass(frozen=True)
class Trend:
    column: int  # Among the date columns.
    slope: float  # Of the standard score, for a whole `REACH`.

    @classmethod
    def fit(
        cls, schema: Schema, target: Target, train: Rows, validation: Rows, outputs: np.ndarray
    ) -> Self | None:
        """As much of the training rows' slope as later validation rows bear out, if any are."""
        for place, column in enumerate(encoding.by_array(schema).get("dates", [])):
            unit = cls(place, 1.0)
            if not column.quantiles or column.quantiles[-1] - column.quantiles[0] < 2 * DAY:
                continue
            steps = np.ravel(unit(schema, target, validation.arrays["dates"], outputs) - outputs)
            if np.mean(steps > 0) < 0.5:
                continue
            errors = np.array(target.standard(validation.targets)) - outputs[:, 0]
            days, scores = train.arrays["dates"][:, place, 0], target.standard(train.targets)
            known = ~np.isnan(days)
            daily = np.polyfit(days[known] - np.nanmean(days), np.array(scores)[known], 1)[0]
            before = daily * REACH * (column.quantiles[-1] - column.quantiles[0]) / DAY
            slope = np.clip(errors @ steps / (steps @ steps), min(before, 0), max(before, 0))
            slope = max(slope, target.zero) if target.skewed else slope
            return cls(place, float(slope)) if abs(slope) > 1e-6 else None
        return None

    def __call__(self, schema: Schema, target: Target, dates: Any, outputs: Any) -> Any:
        """Standard scores of shape [rows, 1], with the trend added."""
        quantiles = encoding.by_array(schema)["dates"][self.column].quantiles
        first, last = quantiles[0] // DAY, quantiles[-1] // DAY
        days = dates[:, self.column, :1]
        ahead = encoding.or_zero(ops.clip((days - last) / (REACH * (last - first)), 0, 1), days)
        if target.skewed:  # It grows in proportion, so a small prediction stays above 0.
            ahead = ahead * (1 - outputs / target.zero)
        return ahead * self.slope + outputs
