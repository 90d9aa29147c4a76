"""What each split's columns hold, tallied by shard and merged."""

import collections
import dataclasses
import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables import dates
from beam_jobs.tables.plan import Plan
from beam_jobs.tables.schema import MAX_VOCABULARY, QUANTILE_COUNT, Column

QUANTILE_ROWS = 200_000
_QUANTILE_CELLS = 2_000_000
_MAX_COUNTED = 20 * MAX_VOCABULARY
# A bucket with more values than this is counted only if it is among the first. Buckets are random,
# so those are a fair sample, and the total is the same in whatever order tallies are merged.
_FEW_VALUES, _FIRST_BUCKETS = 1000, 20


@dataclasses.dataclass
class Tally:
    rows: int = 0
    # For each shard: count, mean, variance, minimum, maximum.
    moments: list[tuple[int, float, float, float, float]] = dataclasses.field(default_factory=list)
    sample: list[np.ndarray] = dataclasses.field(default_factory=list)
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    missing: int = 0
    uncounted: int = 0  # Rows whose values are not in `counts`.


def tally_column(values: pa.Array, column: Column, plan: Plan, bucket: int) -> Tally:
    if column.kind == "category":
        labels = values
        if column.name == plan.schema.target:
            labels = pa.array(plan.schema.class_names).take(values)
        present = labels.filter(pc.not_equal(labels, ""))
        table = pa.RecordBatch.from_struct_array(pc.value_counts(present))
        missing = len(values) - len(present)
        if bucket >= _FIRST_BUCKETS and len(table) > _FEW_VALUES and labels is values:
            return Tally(len(values), missing=missing, uncounted=len(values))
        limit = 20 if column.excluded else max(MAX_VOCABULARY, _MAX_COUNTED // plan.buckets)
        top = table.sort_by([("counts", "descending"), ("values", "ascending")])[:limit].to_pydict()
        counts = collections.Counter(dict(zip(top["values"], top["counts"], strict=True)))
        return Tally(len(values), counts=counts, missing=missing)
    numbers = dates.seconds(values) if column.kind == "date" else values.to_numpy()
    numbers = numbers[~np.isnan(numbers)]
    tally = Tally(len(values), missing=len(values) - len(numbers))
    if len(numbers):
        wide = numbers.astype(np.float64)
        tally.moments = [(len(wide), wide.mean(), wide.var(), wide.min(), wide.max())]
        # The rows are already mixed, so the first are a fair sample.
        wanted = min(QUANTILE_ROWS, max(2000, _QUANTILE_CELLS // len(plan.schema.columns)))
        tally.sample = [numbers[: math.ceil(wanted / plan.buckets)].copy()]
    return tally


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.rows += tally.rows
        total.missing += tally.missing
        total.moments += tally.moments
        total.sample += tally.sample
        total.counts.update(tally.counts)
        total.uncounted += tally.uncounted
    return total


def describe(column: Column, tally: Tally) -> Column:
    """The column with the statistics of one split."""
    common = sorted(tally.counts.items(), key=lambda item: (-item[1], item[0]))
    del common[20 if column.excluded else MAX_VOCABULARY :]
    scale = tally.rows / max(1, tally.rows - tally.uncounted)
    column = dataclasses.replace(
        column,
        missing_share=tally.missing / tally.rows,
        vocabulary=[value for value, _ in common],
        counts=[round(count * scale) for _, count in common],
    )
    if not tally.moments:
        return column
    # Sorted, so that the sums do not depend on which shard finished first.
    counts, means, variances, lows, highs = np.array(sorted(tally.moments)).T
    mean = np.average(means, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, weights=counts)
    sample = np.sort(np.concatenate(tally.sample)).astype(np.float64)
    places = np.linspace(0, len(sample) - 1, QUANTILE_COUNT)
    quantiles = np.interp(places, np.arange(len(sample)), sample)
    quantiles[[0, -1]] = lows.min(), highs.max()
    return dataclasses.replace(
        column, mean=float(mean), deviation=math.sqrt(variance), quantiles=quantiles.tolist()
    )
