"""Columns that a model should not use: row counters, ids, free text and restated targets."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.infer.sample import Sample, codes, is_present, joined, whole_numbers, words
from beam_jobs.tables.schema import Column

COUNTER = "counts the rows"
RESTATED = "restates the target"
FREE_TEXT = "is free text"

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])id|^index|^idx|^unnamed[:_ ]*\d+|^row[ _]?(no|number))$|[a-z]I[dD]$"
)
_STEP_NAME = re.compile(r"time|day|week|hour|minute|second|cycle|step|frame")
_NEARLY_UNIQUE = 0.9
_ENOUGH_ROWS = 10


def find_counters(sample: Sample) -> list[str]:
    """Columns that number the rows, as pandas' index does, even if filtered or shuffled since."""
    distinct = sample.distinct()  # A table may have been oversampled with its index.
    return [name for name in sample.candidates if _is_counter(name, distinct)]


def find_exclusions(distinct: Sample) -> dict[str, str]:
    """Column -> why a model should not use it. The sample must hold no copies of a row."""
    reasons = {}
    for column in distinct.schema.features:
        rows = np.flatnonzero(is_present(distinct.values[column.name]))
        if len(rows) < _ENOUGH_ROWS:
            continue
        values, target = distinct.values[column.name].take(rows), distinct.target.take(rows)
        if column.kind == "category" and _is_prose(values):
            reasons[column.name] = FREE_TEXT
        elif _is_id(column, values):
            reasons[column.name] = "is nearly unique, like an id"
        elif 2 * len(rows) > len(distinct) and _restates(values, target, distinct.schema.task):
            reasons[column.name] = RESTATED
    return reasons


def is_nearly_unique(values: pa.Array) -> bool:
    return len(values) >= _ENOUGH_ROWS and len(values.unique()) >= _NEARLY_UNIQUE * len(values)


def _is_counter(name: str, sample: Sample) -> bool:
    numbers = whole_numbers(sample.values[name])
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    different = np.unique(numbers[~np.isnan(numbers)])
    steps = (np.diff(numbers) / np.diff(sample.lines).clip(1))[sample.same_file]
    if len(different) >= 0.98 * len(numbers):
        # Measures that lay this close together would often have been equal.
        expected_ties = len(different) ** 2 / (2 * np.ptp(different))
        close = expected_ties >= (3 if (steps > 0).all() else 8)
        never_equal = len(different) == np.count_nonzero(~np.isnan(numbers))
        return (close and never_equal) or max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.9
    # It may start again in each file, or where tables were joined. So may a time step.
    restarts = np.count_nonzero(steps <= 0)
    long_runs = len(numbers) / sample.share >= 50 * restarts and restarts <= 20
    spread = len(different) >= 20 and different[0] <= 1 and len(steps) and np.median(steps) <= 2
    return bool(long_runs and spread and not _STEP_NAME.search(words(name)))


def _is_prose(values: pa.Array) -> bool:
    if 2 * len(values.unique()) < len(values):
        return False
    # Some scripts have no spaces, so a long run of their letters counts too.
    return pc.match_substring_regex(values, r"(\S+\s+){3}\S|\p{Lo}{8}").true_count > len(values) / 2


def _is_id(column: Column, values: pa.Array) -> bool:
    if column.kind == "number":  # Measures are often unique too, so the name has to agree.
        named = bool(_ID_NAME.search(column.name))
        return named and whole_numbers(values) is not None and is_nearly_unique(values)
    return column.kind == "category" and is_nearly_unique(values)


def _restates(values: pa.Array, target: pa.Array, task: str) -> bool:
    levels, classes = len(values.unique()), len(target.unique())
    if 1 < levels == classes <= len(values) / 3:
        return joined(codes(values), codes(target)).max() + 1 == classes
    if task == "classification" or pa.types.is_string(values.type) or classes < 20:
        return False
    # The target in other units or on another scale, perhaps rounded: it rises or falls with it.
    if levels < classes / 2:
        return False
    x, y = values.to_numpy(), target.to_numpy()
    return any((np.diff(side[np.lexsort((side, y))]) >= 0).all() for side in (x, -x))
