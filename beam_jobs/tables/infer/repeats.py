"""Whether equal rows are copies of one observation, or separate ones that agree by chance."""

from collections.abc import Sequence

import numpy as np

from beam_jobs.tables.hashing import hash_rows
from beam_jobs.tables.infer.sample import Sample, agreement, codes, joined

# So few different rows, each seen so often, can only be all the rows that there can be.
_FEW_ROWS, _MANY_TIMES = 32, 10
# Columns depend on each other in ways that the estimate misses.
_SLACK = 2


def repeats_by_chance(sample: Sample, names: Sequence[str]) -> bool:
    """Whether these columns repeat often, and no more often than chance would have them."""
    if len(sample) < 2:
        return False
    _, rows, counts = np.unique(
        hash_rows(sample.values, names, {}), return_inverse=True, return_counts=True
    )
    observed = agreement(rows)
    if observed * len(sample) / sample.share < 0.5:  # Keeping so few together changes no score.
        return False
    if len(counts) <= _FEW_ROWS and len(sample) >= _MANY_TIMES * len(counts):
        return True
    if np.gcd.reduce(counts) > 1:  # The whole table was written several times.
        return False
    return observed <= _SLACK * _chance(sample, names, len(counts))


def _chance(sample: Sample, names: Sequence[str], distinct: int) -> float:
    """The chance that two separate observations agree in every column.

    Neighbouring columns, such as one-hot ones, depend on each other, so they are taken in runs. A
    run ends while it has far fewer values than there are distinct rows, as copies would then show.
    """
    target = sample.schema.target
    chance, run = 1.0, codes(sample.values[target])
    for column in (codes(sample.values[name]) for name in names if name != target):
        longer = joined(run, column)
        if longer.max() < distinct / 4 or longer.max() == run.max() < distinct / 2:
            run = longer
        else:
            chance, run = chance * agreement(run), column
    return chance * agreement(run)
