"""95% intervals over groups of examples, by the jackknife: it leaves out a group at a time."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from train.scoring.measures import ACCURACY, Measure
from train.scoring.outcomes import Outcomes

Z_95 = 1.959964
# More groups than this are left out several at a time, and fewer still if the examples are many.
FOLD_RANGE = (40, 400)
VALUES_VISITED = 8_000_000


def count_groups(outcomes: Outcomes) -> int:
    return len(np.unique(outcomes.groups))


def interval(measure: Measure, outcomes: Outcomes) -> list[float | None]:
    """An end is None if one group is all that there is to go by."""
    targets, values = outcomes.targets, measure.each(outcomes)
    value = float(measure.combine(targets, values))
    sizes = np.unique(outcomes.groups, return_counts=True)[1]
    if measure is ACCURACY and len(sizes) == len(targets):
        return wilson(value, len(targets))
    margin = _margin(lambda rows: measure.combine(targets[rows], values[rows]), outcomes.groups)
    if not measure.is_share:
        if not value or not math.isfinite(margin):
            return [0.0, None if value else 0.0]
        stretch = math.exp(min(margin / value, 20))  # An error is skewed, and never negative.
        return [value / stretch, value * stretch]
    if not math.isfinite(margin):
        return [0.0, 1.0]
    # As Korn and Graubard do: the number of independent examples that would give this margin.
    count = sizes.sum() ** 2 / np.sum(sizes**2.0)
    if margin > 1e-9 and 0 < value < 1:
        count = min(value * (1 - value) * (Z_95 / margin) ** 2, len(targets))
    return wilson(value, count)


def difference(measure: Measure, first: Outcomes, second: Outcomes) -> tuple[float, float]:
    """`first` minus `second` on the same examples, and the 95% margin of that. It may be inf."""
    targets, ours, theirs = first.targets, measure.each(first), measure.each(second)

    def gap(rows: np.ndarray) -> float:
        kept = targets[rows]
        return measure.combine(kept, ours[rows]) - measure.combine(kept, theirs[rows])

    return float(gap(np.ones(len(targets), bool))), _margin(gap, first.groups)


def wilson(share: float, count: float) -> list[float | None]:
    spread = Z_95**2 / count
    half = (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    ends = ((share + spread / 2 + side) / (1 + spread) for side in (-half, half))
    return [float(min(1, max(0, end))) for end in ends]


def _margin(statistic: Callable[[np.ndarray], float], groups: np.ndarray) -> float:
    """Half the width of the interval. Student's t allows for there being few groups."""
    distinct, places = np.unique(groups, return_inverse=True)
    count = min(len(distinct), int(np.clip(VALUES_VISITED // len(groups), *FOLD_RANGE)))
    if count < 2:
        return math.inf
    folds = places % count
    variance = (count - 1) * np.var([statistic(folds != fold) for fold in range(count)])
    margin = float(special.stdtrit(count - 1, 0.975) * np.sqrt(variance))
    return margin if math.isfinite(margin) else math.inf
